/* The inner loop of a one-gene logistic regression: its gradient and curvature at one point. */

#ifndef SPM_LOGISTIC_H
#define SPM_LOGISTIC_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SPM_LANES 8

typedef struct {
    double residual;    /* the gradient in the intercept */
    double residual_x;  /* the gradient in the slope */
    double variance;    /* minus the Hessian: intercept, intercept */
    double variance_x;  /* intercept, slope */
    double variance_xx; /* slope, slope */
} spm_logistic_derivatives;

/* exp(u) to 14 digits, for |u| below 700. A call to libm would keep the loop scalar. */
static inline double spm_exp(double u) {
    const double rounding_offset = 6755399441055744.0; /* adding 1.5 * 2^52 rounds to an integer */
    double shifted = u * 1.4426950408889634 + rounding_offset;
    double r = u - (shifted - rounding_offset) * 0.6931471805599453;
    double r2 = r * r, r4 = r2 * r2, power;
    double low = (1 + r) + r2 * (1.0 / 2 + r * (1.0 / 6));
    double middle = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040));
    double high = (1.0 / 40320 + r * (1.0 / 362880)) + r2 * (1.0 / 3628800 + r * (1.0 / 39916800));
    uint64_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 1023) << 52;
    memcpy(&power, &bits, sizeof power);
    return power * (low + r4 * (middle + r4 * high));
}

/* A weight is negative for the reference class, and 0 for the padding up to a multiple of
   SPM_LANES. `max_log_odds` is a parameter so that the compiler clamps without a branch. */
static inline void spm_compute_logistic_derivatives(
    const double *x, const double *weights, ptrdiff_t n, double intercept, double slope,
    double max_log_odds, spm_logistic_derivatives *output) {
    double residuals[SPM_LANES] = {0}, residuals_x[SPM_LANES] = {0};
    double variances[SPM_LANES] = {0}, variances_x[SPM_LANES] = {0}, variances_xx[SPM_LANES] = {0};
    for (ptrdiff_t start = 0; start < n; start += SPM_LANES) {
        for (int lane = 0; lane < SPM_LANES; lane++) {
            double value = x[start + lane], weight = weights[start + lane];
            double margin = copysign(1.0, weight) * (intercept + slope * value);
            margin = margin < max_log_odds ? margin : max_log_odds;
            margin = margin > -max_log_odds ? margin : -max_log_odds;
            double odds = spm_exp(margin), error_probability = 1 / (1 + odds);
            double residual = weight * error_probability;
            double variance = fabs(residual) * (odds * error_probability);
            residuals[lane] += residual;
            residuals_x[lane] += residual * value;
            variances[lane] += variance;
            variances_x[lane] += variance * value;
            variances_xx[lane] += variance * value * value;
        }
    }
    memset(output, 0, sizeof *output);
    for (int lane = 0; lane < SPM_LANES; lane++) {
        output->residual += residuals[lane];
        output->residual_x += residuals_x[lane];
        output->variance += variances[lane];
        output->variance_x += variances_x[lane];
        output->variance_xx += variances_xx[lane];
    }
}

#endif
