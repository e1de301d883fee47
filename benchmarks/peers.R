# Times one job of an R peer. harness.py writes the data and reads the result.
pairs <- strsplit(commandArgs(TRUE), "=")
opt <- setNames(lapply(pairs, function(p) type.convert(p[2], as.is = TRUE)), sapply(pairs, `[`, 1))
read <- function(name, columns) {
  path <- file.path(opt$folder, name)
  matrix(readBin(path, "double", file.size(path) / 8), ncol = columns)
}
data <- read("data", opt$d + 2)
queries <- read("queries", opt$d)
X <- data[, 1:opt$d, drop = FALSE]
y <- data[, opt$d + 1]
m <- data[, opt$d + 2]

# The median time. Work that is quick is repeated, so that its first, cold run does not count.
timed <- function(work) {
  times <- c()
  while (sum(times) < 1 && length(times) < 21) {
    start <- Sys.time()
    value <- work()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  list(seconds = median(times), value = value)
}

set.seed(1)
if (opt$job == "bam") {
  suppressMessages(library(mgcv))
  frame <- data.frame(X = I(X), y = y, m = m)
  frame[paste0("x", 1:opt$d)] <- X
  new <- setNames(data.frame(queries), paste0("x", 1:opt$d))
  terms <- if (opt$d == 2) sprintf("te(x1, x2, k = %d)", opt$k) else sprintf("s(x%d, k = %d)", 1:opt$d, opt$k)
  if (!is.null(opt$factor)) { # the third input is a category
    frame$x3 <- factor(frame$x3)
    new$x3 <- factor(new$x3, levels(frame$x3))
    terms <- c(sprintf("te(x1, x2, k = %d)", opt$k), 's(x3, bs = "re")')
  }
  formula <- reformulate(terms, "cbind(y, m - y)")
  fit <- timed(function() bam(formula, binomial, frame, discrete = TRUE, nthreads = opt$threads))
  prediction <- timed(function() plogis(predict(fit$value, new, se.fit = TRUE, n.threads = opt$threads)$fit))
  loss <- NaN
} else {
  suppressMessages(library(BKP))
  fit <- timed(function() {
    if (opt$job == "twin") fit_TwinBKP(X, y, m, n_threads = opt$threads)
    else fit_BKP(X, y, m, kernel = opt$kernel, n_threads = opt$threads)
  })
  prediction <- timed(function() predict(fit$value, queries)$mean)
  loss <- fit$value$loss_min
}
writeBin(as.double(c(fit$seconds, prediction$seconds, loss, prediction$value)), file.path(opt$folder, "result"))
