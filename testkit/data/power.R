# The power of R's own tests, which tests/analysis/test_power.py compares with the formulas. Run: Rscript power.R
library(survival)
set.seed(1)
study_count <- 10000

enumerate_binomial <- function(n, proportion, alpha = 0.05, alternative = "two.sided") {
  p <- sapply(0:n, function(k) binom.test(k, n, alternative = alternative)$p.value)
  sum(dbinom(0:n, n, proportion)[p <= alpha])
}

# Exponential times, censored at 1, with the baseline hazard that gives `stop_rate` over all `hazard_ratios`.
simulate_log_rank <- function(n, hazard_ratios, stop_rate, is_within = FALSE) {
  baseline <- uniroot(function(h) mean(1 - exp(-h * hazard_ratios)) - stop_rate, c(1e-6, 50))$root
  level <- rep(seq_along(hazard_ratios), each = if (is_within) n else n / length(hazard_ratios))
  stratum <- if (is_within) rep(1:n, length(hazard_ratios)) else rep(1, n)
  mean(replicate(study_count, {
    time <- rexp(length(level), baseline * hazard_ratios[level])
    chi2 <- survdiff(Surv(pmin(time, 1), time < 1) ~ level + strata(stratum))$chisq
    chi2 > qchisq(0.95, length(hazard_ratios) - 1)
  }))
}

simulate_correlation <- function(n, pair_count, r) {
  participant <- factor(rep(1:n, each = pair_count))
  mean(replicate(study_count, {
    x <- rnorm(n * pair_count)
    y <- r * x + sqrt(1 - r^2) * rnorm(n * pair_count) + rnorm(n)[participant]
    coef(summary(lm(y ~ x + participant)))["x", 4] < 0.05
  }))
}

binomial_powers <- sapply(3:150, enumerate_binomial, 0.7)
print(digits = 11, c(
  binomial = enumerate_binomial(30, 0.7),
  binomial_one_sided = enumerate_binomial(25, 0.75, 0.025, "greater"),
  binomial_needed = 3 + max(which(binomial_powers < 0.8)),
  log_rank_two_groups = simulate_log_rank(200, c(1, 0.5), 0.3),
  log_rank_three_groups = simulate_log_rank(240, c(1, sqrt(0.5), 0.5), 0.5),
  log_rank_within = simulate_log_rank(60, c(1, 0.5), 0.8, TRUE),
  correlation = simulate_correlation(20, 4, 0.3)
))
