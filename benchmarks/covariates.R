# Fits place, covariates and a cluster effect to each fold that covariates.py wrote.
suppressMessages(library(mgcv))
folder <- commandArgs(TRUE)[1]
for (path in list.files(folder, "^train", full.names = TRUE)) {
  data <- read.csv(path)
  queries <- read.csv(sub("train", "test", path))
  covariates <- grep("^c[0-9]", names(data), value = TRUE)
  is_flag <- sapply(data[covariates], function(values) length(unique(values)) < 3)
  terms <- c("s(east, north, k = 60)", ifelse(is_flag, covariates, sprintf("s(%s, k = 6)", covariates)))
  if (has_clusters <- "cluster" %in% names(data)) {
    terms <- c(terms, 's(cluster, bs = "re")')
    data$cluster <- factor(data$cluster)
    queries$cluster <- data$cluster[1]
  }
  seconds <- system.time(
    fit <- suppressWarnings(bam(reformulate(terms, "y / m"), binomial, data, weights = m, discrete = TRUE, nthreads = 2))
  )[["elapsed"]]
  link <- predict(fit, queries, se.fit = TRUE, exclude = "s(cluster)", discrete = FALSE)
  variance <- link$se.fit^2 + if (has_clusters) 1 / fit$sp[["s(cluster)"]] else 0
  writeBin(as.double(c(seconds, link$fit, variance)), sub("train", "result", path))
}
