# One five-fold cv.glmnet on the arrays in a folder. Prints its CPU seconds.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(glmnet))
numbers <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 8)
}
rows <- numbers("rows")
x <- matrix(numbers("data"), rows)
y <- drop(matrix(numbers("y"), rows))
family <- sub("logistic", "binomial", arguments[2])
if (family == "cox") colnames(y) <- c("time", "status")
set.seed(0)
invisible(glmnet(x[1:100, 1:5], if (family == "cox") y[1:100, ] else y[1:100], family = family))
seconds <- system.time(suppressWarnings(cv.glmnet(x, y, family = family, nfolds = 5)))
cat(seconds[["user.self"]] + seconds[["sys.self"]])
