# Usage: Rscript mgcv.R FOLDER FAMILY
# Fits the rows of FOLDER/rows.csv that have a y, and writes the predicted means of the others.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
rows <- read.csv(file.path(arguments[1], "rows.csv"), stringsAsFactors = TRUE)
train <- rows[!is.na(rows$y), ]

term <- function(name) {
  values <- length(unique(train[[name]]))
  if (values < 2) return(NULL)
  if (is.factor(train[[name]])) return(sprintf("s(%s, bs = 're')", name))
  if (values < 7) name else sprintf("s(%s, bs = 'cs', k = 6)", name)
}

formula <- reformulate(unlist(lapply(setdiff(names(rows), "y"), term)), "y")
model <- suppressWarnings(bam(formula, arguments[2], train, drop.unused.levels = FALSE, discrete = TRUE))
predicted <- predict(model, rows[is.na(rows$y), ], type = "response", discrete = FALSE)
writeBin(as.vector(predicted), file.path(arguments[1], "predicted"))
