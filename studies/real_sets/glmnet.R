# Usage: Rscript glmnet.R FOLDER FAMILY pooled|separate
# Reads the training rows from the folder, and writes there each task's intercept and coefficients at lambda.min.
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
path <- function(name) file.path(arguments[1], name)
read <- function(name) readBin(path(name), "double", file.size(path(name)) / 8)

family <- arguments[2]
task <- read("task")
fold <- read("fold")
X <- matrix(read("X"), length(task))
y <- matrix(read("y"), length(task))
# glmnet refuses a time of 0, and only the order of the times matters.
y <- if (family == "cox") survival::Surv(y[, 1] + 1, y[, 2]) else drop(y)

fit <- function(X, y, fold, ...) {
  model <- cv.glmnet(X, y, family = family, foldid = as.integer(factor(fold)), ...)
  if (family == "cox" && model$lambda.min == min(model$lambda)) message("The best lambda ends the path.")
  c(if (family == "cox") 0, as.vector(coef(model, s = "lambda.min")))
}

# Grouping matters only to Cox's deviance. Elsewhere it draws a warning if a task is small.
own <- function(t) fit(X[task == t, ], y[task == t], fold[task == t], grouped = family == "cox")

slopes <- 1 + seq_len(ncol(X))
coefficients <- if (arguments[3] == "separate") {
  sapply(0:max(task), own)
} else if (family == "cox") {
  # With strata, glmnet runs in R and not in Fortran, and its default path takes many minutes.
  w <- fit(X, stratifySurv(y, task), fold, nlambda = 15, lambda.min.ratio = 0.1)
  matrix(w, 1 + ncol(X), 1 + max(task))
} else {
  indicators <- outer(task, seq_len(max(task)), "==")
  w <- fit(cbind(X, indicators), y, fold, penalty.factor = rep(1:0, c(ncol(X), max(task))))
  rbind(w[1] + c(0, w[-c(1, slopes)]), matrix(w[slopes], ncol(X), 1 + max(task)))
}
writeBin(as.vector(coefficients), path("coef"))
