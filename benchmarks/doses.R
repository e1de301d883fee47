# Prints the seconds of a log-logistic fit with its ED10, ED50 and ED90, and then those with their intervals.
suppressMessages(library(drc))
data <- read.csv(commandArgs(TRUE)[1])
work <- function() {
  fit <- drm(y / m ~ dose, factor(group), weights = m, data = data, fct = LL.2(), type = "binomial")
  ED(fit, c(10, 50, 90), interval = "delta", display = FALSE)
}
found <- work()
cat(system.time(for (k in 1:20) work())[["elapsed"]] / 20, t(found[, c(1, 3, 4)]), "\n")
