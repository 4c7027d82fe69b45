# Usage: Rscript glmnet.R FOLDER FAMILY THRESHOLD
# Reads a problem's arrays from the folder, writes the coefficients there, and prints the CPU seconds.
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
path <- function(name) file.path(arguments[1], name)
read <- function(name) readBin(path(name), "double", file.size(path(name)) / 8)

rows <- read("rows")
y <- drop(matrix(read("y"), rows))
family <- sub("logistic", "binomial", arguments[2])
if (family == "cox") colnames(y) <- c("time", "status")
lambdas <- read("lambdas")
X <- if (file.exists(path("indptr"))) {
  starts <- read("indptr")
  sparseMatrix(read("indices"), p = starts, x = read("data"), dims = c(rows, length(starts) - 1), index1 = FALSE)
} else {
  matrix(read("data"), rows)
}

glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-12, mxitnr = 1000) # Otherwise it ends a path or a Cox fit early.
fit <- function(lambdas) {
  glmnet(X, y, family, lambda = lambdas, standardize = FALSE, intercept = family == "gaussian",
         thresh = as.numeric(arguments[3]), maxit = 1e8)
}
invisible(suppressWarnings(fit(lambdas[1:3])))
seconds <- system.time(model <- suppressWarnings(fit(lambdas)))
beta <- if (is.list(model$beta)) do.call(rbind, model$beta) else model$beta
writeBin(as.vector(as.matrix(beta)), path("coef"))
cat(seconds[["user.self"]] + seconds[["sys.self"]])
