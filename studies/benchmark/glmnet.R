# Usage: Rscript glmnet.R FOLDER FAMILY THRESHOLD
# Reads a problem's arrays from the folder, writes the coefficients there, and prints the CPU seconds.
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
path <- function(name) file.path(arguments[1], name)
read <- function(name) readBin(path(name), "double", file.size(path(name)) / 8)

y <- read("y")
lambdas <- read("lambdas")
X <- if (file.exists(path("indptr"))) {
  starts <- read("indptr")
  sparseMatrix(read("indices"), p = starts, x = read("data"), dims = c(length(y), length(starts) - 1), index1 = FALSE)
} else {
  matrix(read("data"), length(y))
}

glmnet.control(fdev = 0, devmax = 1) # Otherwise it ends a path early.
fit <- function(lambdas) {
  glmnet(X, y, arguments[2], lambda = lambdas, standardize = FALSE, intercept = arguments[2] == "gaussian",
         thresh = as.numeric(arguments[3]), maxit = 1e8)
}
invisible(fit(lambdas[1:3]))
seconds <- system.time(model <- fit(lambdas))
writeBin(as.vector(as.matrix(model$beta)), path("coef"))
cat(seconds[["user.self"]] + seconds[["sys.self"]])
