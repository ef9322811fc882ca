"""Per-gene statistics of two classes, for the Biomarker Identifier and the Mann-Whitney test.

Class 0 is the reference, and class 1 is the comparison.
"""

from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan, log, sqrt
from libc.stdint cimport int32_t, int64_t

import numpy as np


cdef extern from "statistics/logistic_kernels.h" nogil:
    enum: SPM_LANES

    ctypedef struct Derivatives "spm_logistic_derivatives":
        double residual  # the gradient in the intercept
        double residual_x  # the gradient in the slope
        double variance  # minus the Hessian: intercept, intercept
        double variance_x  # intercept, slope
        double variance_xx  # slope, slope

    void spm_compute_logistic_derivatives(
        const double* x, const double* weights, Py_ssize_t n,
        double intercept, double slope, double max_log_odds, Derivatives* output,
    )


cdef enum:
    MAX_ITERATIONS = 400

cdef double MAX_LOG_ODDS = 200
cdef double STEP_TOLERANCE = 1e-5  # in log odds; Newton's method leaves an error of its square
cdef double LOG_ODDS_TOLERANCE = 1e-8  # log odds this close to 0 are a probability of 0.5

ctypedef struct Summary:
    double size  # the number of measured samples
    double mean
    double median
    double sd  # with n - 1 degrees of freedom
    double min_positive  # the lowest value above 0, or infinity
    double true_positive_rate  # of the logistic regression

SUMMARY = np.dtype(
    [
        (name, np.float64)
        for name in ("size", "mean", "median", "sd", "min_positive", "true_positive_rate")
    ]
)

ctypedef struct ClassValues:
    const double* values  # one class's measured values, ascending
    const double* counts  # samples per value; above 1 only for a sparse gene's implicit value
    Py_ssize_t length  # the number of values
    Py_ssize_t size  # the number of samples
    double weight  # of each sample in the regression

ctypedef struct LogisticModel:
    double intercept  # the log odds of the comparison class where the centred value is 0
    double slope


def summarize_dense(
    const double[:, ::1] values,
    Py_ssize_t n_reference,
    bint is_balanced,
    Summary[:, ::1] output,
    double[:, ::1] rank_output,
):
    """Fill `output`, genes x classes, from `values`, genes x samples.

    The reference samples come first, and each class's values are ascending with NaN last. Unless
    it is None, each row of `rank_output` receives the results of `compute_rank_statistics`.
    """
    cdef Py_ssize_t gene, label, length, n_samples = values.shape[1]
    cdef const double* class_values
    cdef double[:, ::1] scratch = np.empty((2, n_samples + SPM_LANES))
    cdef const double[::1] unit_counts = np.ones(n_samples)
    cdef bint has_rank_output = rank_output is not None
    cdef ClassValues classes[2]
    with nogil:
        for gene in range(values.shape[0]):
            for label in range(2):
                class_values = &values[gene, label * n_reference]
                length = n_samples - n_reference if label else n_reference
                while length > 0 and isnan(class_values[length - 1]):
                    length -= 1
                classes[label] = ClassValues(class_values, &unit_counts[0], length, length, 1)
            summarize_gene(classes, is_balanced, &output[gene, 0], &scratch[0, 0], &scratch[1, 0])
            if has_rank_output:
                compute_rank_statistics(classes, &rank_output[gene, 0])


def summarize_sparse(
    const double[::1] values,
    const int32_t[::1] samples,
    const int64_t[::1] offsets,
    double implicit_value,
    const int32_t[::1] labels,
    const int32_t[::1] class_sizes,
    bint is_balanced,
    Summary[:, ::1] output,
    double[:, ::1] rank_output,
):
    """As `summarize_dense`, for CSC arrays whose columns are sorted by value, NaN last.

    Samples with a label of -1 are skipped.
    """
    cdef Py_ssize_t gene, index, label, length
    cdef Py_ssize_t capacity = class_sizes[0] + class_sizes[1] + SPM_LANES
    cdef double[:, ::1] class_values = np.empty((2, capacity))
    cdef double[:, ::1] class_counts = np.empty((2, capacity))
    cdef double[:, ::1] scratch = np.empty((2, capacity))
    cdef bint has_rank_output = rank_output is not None
    cdef Py_ssize_t lengths[2]
    cdef Py_ssize_t n_implicit[2]
    cdef ClassValues classes[2]
    with nogil:
        for gene in range(offsets.shape[0] - 1):
            for label in range(2):
                lengths[label] = 0
                n_implicit[label] = class_sizes[label]
            for index in range(offsets[gene], offsets[gene + 1]):
                label = labels[samples[index]]
                if label >= 0:
                    n_implicit[label] -= 1
                    class_values[label, lengths[label]] = values[index]
                    class_counts[label, lengths[label]] = 1
                    lengths[label] += not isnan(values[index])
            for label in range(2):
                length = insert_value(
                    &class_values[label, 0], &class_counts[label, 0], lengths[label],
                    implicit_value, n_implicit[label],
                )
                classes[label] = ClassValues(
                    &class_values[label, 0], &class_counts[label, 0], length,
                    lengths[label] + n_implicit[label], 1,
                )
            summarize_gene(classes, is_balanced, &output[gene, 0], &scratch[0, 0], &scratch[1, 0])
            if has_rank_output:
                compute_rank_statistics(classes, &rank_output[gene, 0])


cdef Py_ssize_t insert_value(
    double* values, double* counts, Py_ssize_t length, double value, Py_ssize_t count
) noexcept nogil:
    """Insert `count` samples of `value` among sorted values with counts of 1; return the length."""
    cdef Py_ssize_t index = length
    if count == 0:
        return length
    while index > 0 and values[index - 1] > value:
        values[index] = values[index - 1]
        index -= 1
    counts[length] = 1
    values[index] = value
    counts[index] = count
    return length + 1


cdef void summarize_gene(
    ClassValues* classes, bint is_balanced, Summary* summaries, double* x, double* weights
) noexcept nogil:
    """`x` and `weights` are scratch space for the regression."""
    cdef Py_ssize_t label
    for label in range(2):
        if is_balanced and classes[label].size > 0:
            classes[label].weight = 1.0 / classes[label].size
        summaries[label] = summarize_class(&classes[label])
    if classes[0].size > 0 and classes[1].size > 0:
        compute_true_positive_rates(classes, summaries, x, weights)


cdef Summary summarize_class(const ClassValues* data) noexcept nogil:
    cdef Py_ssize_t index, n = data.size
    cdef double median, deviation, deviation_sum = 0, square_sum = 0, min_positive = INFINITY
    if n == 0:
        return Summary(0, NAN, NAN, NAN, INFINITY, NAN)
    median = 0.5 * (get_order_statistic(data, (n - 1) // 2) + get_order_statistic(data, n // 2))
    # The median is within one SD of the mean, so one-pass sums about it do not cancel.
    for index in range(data.length):
        deviation = data.values[index] - median
        deviation_sum += data.counts[index] * deviation
        square_sum += data.counts[index] * deviation * deviation
    square_sum -= deviation_sum * deviation_sum / n
    for index in range(data.length):
        if data.values[index] > 0:
            min_positive = data.values[index]
            break
    return Summary(
        n, median + deviation_sum / n, median, sqrt(square_sum / (n - 1)) if n > 1 else NAN,
        min_positive, NAN,
    )


cdef inline double get_order_statistic(const ClassValues* data, Py_ssize_t rank) noexcept nogil:
    cdef Py_ssize_t index = 0
    if data.length == data.size:
        return data.values[rank]
    while rank >= data.counts[index]:
        rank -= <Py_ssize_t>data.counts[index]
        index += 1
    return data.values[index]


cdef inline double get_maximum(const ClassValues* data) noexcept nogil:
    return data.values[data.length - 1]


cdef void compute_rank_statistics(const ClassValues* classes, double* output) noexcept nogil:
    """Write the comparison class's Mann-Whitney U, and the sum of t^3 - t over ties of size t."""
    cdef Py_ssize_t label
    cdef Py_ssize_t indices[2]
    cdef double tied_counts[2]
    cdef double value, tie_size, n_lower_reference = 0
    indices[0] = indices[1] = 0
    output[0] = output[1] = 0
    while indices[0] < classes[0].length or indices[1] < classes[1].length:
        value = INFINITY
        for label in range(2):
            if indices[label] < classes[label].length:
                value = min(value, classes[label].values[indices[label]])
        for label in range(2):
            tied_counts[label] = 0
            while (
                indices[label] < classes[label].length
                and classes[label].values[indices[label]] <= value
            ):
                tied_counts[label] += classes[label].counts[indices[label]]
                indices[label] += 1
        tie_size = tied_counts[0] + tied_counts[1]
        output[0] += tied_counts[1] * (n_lower_reference + 0.5 * tied_counts[0])
        output[1] += tie_size * (tie_size * tie_size - 1)
        n_lower_reference += tied_counts[0]


cdef void compute_true_positive_rates(
    const ClassValues* classes, Summary* summaries, double* x, double* weights
) noexcept nogil:
    """A probability of exactly 0.5 predicts the reference class."""
    cdef double reference_max = get_maximum(&classes[0])
    cdef double comparison_max = get_maximum(&classes[1])
    cdef double overlap_start = max(classes[0].values[0], classes[1].values[0])
    cdef double overlap_end = min(reference_max, comparison_max)
    cdef double centre = 0.5 * (overlap_start + overlap_end)
    cdef double signed_weight
    cdef Py_ssize_t index, label, n_positive, length = 0
    cdef const ClassValues* data
    cdef LogisticModel model
    if overlap_start > overlap_end:
        summaries[0].true_positive_rate = summaries[1].true_positive_rate = 1
        return
    if reference_max == classes[1].values[0] or comparison_max == classes[0].values[0]:
        compute_quasi_separated_rates(classes, summaries, overlap_start)
        return

    for label in range(2):
        data = &classes[label]
        signed_weight = (2 * label - 1) * data.weight
        for index in range(data.length):
            x[length + index] = data.values[index] - centre
            weights[length + index] = signed_weight * data.counts[index]
        length += data.length
    while length % SPM_LANES:
        x[length] = weights[length] = 0
        length += 1
    model = fit_logistic_model(
        x, weights, length, estimate_initial_model(classes, summaries, centre),
        min(x[0], x[classes[0].length]), max(reference_max, comparison_max) - centre,
    )

    for label in range(2):
        data = &classes[label]
        n_positive = 0
        for index in range(data.length):
            n_positive += <Py_ssize_t>data.counts[index] * (
                model.intercept + model.slope * x[index] > LOG_ODDS_TOLERANCE
            )
        x += data.length
        summaries[label].true_positive_rate = (
            (n_positive if label else data.size - n_positive) / summaries[label].size
        )


cdef void compute_quasi_separated_rates(
    const ClassValues* classes, Summary* summaries, double shared_value
) noexcept nogil:
    """Classes that overlap in one value have no finite fit.

    In the limit all other samples are classified correctly, and those at `shared_value` are
    assigned to the class with the larger weight there.
    """
    cdef Py_ssize_t index, label
    cdef double shared_counts[2]
    cdef double log_odds
    for label in range(2):
        shared_counts[label] = 0
        for index in range(classes[label].length):
            if classes[label].values[index] == shared_value:
                shared_counts[label] += classes[label].counts[index]
        summaries[label].true_positive_rate = 1
    log_odds = log(shared_counts[1] * classes[1].weight / (shared_counts[0] * classes[0].weight))
    label = log_odds <= LOG_ODDS_TOLERANCE  # the class whose shared samples are misclassified
    summaries[label].true_positive_rate = (
        (classes[label].size - shared_counts[label]) / classes[label].size
    )


cdef LogisticModel estimate_initial_model(
    const ClassValues* classes, const Summary* summaries, double centre
) noexcept nogil:
    """Return the linear discriminant, which is close to the fit for most genes."""
    cdef double reference_weight = classes[0].size * classes[0].weight
    cdef double comparison_weight = classes[1].size * classes[1].weight
    cdef double variance = (
        reference_weight * summaries[0].sd * summaries[0].sd
        + comparison_weight * summaries[1].sd * summaries[1].sd
    ) / (reference_weight + comparison_weight)
    cdef double difference = summaries[1].mean - summaries[0].mean
    cdef double slope = difference / variance if difference * difference < 16 * variance else 0
    cdef double midpoint = 0.5 * (summaries[0].mean + summaries[1].mean)
    cdef double prior_log_odds = log(comparison_weight / reference_weight)
    return LogisticModel(prior_log_odds - slope * (midpoint - centre), slope)


cdef LogisticModel fit_logistic_model(
    const double* x, const double* weights, Py_ssize_t length, LogisticModel model,
    double min_x, double max_x,
) noexcept nogil:
    """Maximize the likelihood by Newton's method, starting from `model`.

    A step is halved until the likelihood is certain to have increased: either it is still
    increasing at the end of the step, or no sample's log odds changed by more than 1. That test
    needs no logarithms.
    """
    cdef Derivatives sums
    cdef LogisticModel step = LogisticModel(0, 0)
    cdef double weighted_mean, max_change = 0
    for _ in range(MAX_ITERATIONS):
        spm_compute_logistic_derivatives(
            x, weights, length, model.intercept + step.intercept, model.slope + step.slope,
            MAX_LOG_ODDS, &sums,
        )
        if max_change > 1 and sums.residual * step.intercept + sums.residual_x * step.slope < 0:
            step = LogisticModel(0.5 * step.intercept, 0.5 * step.slope)
            max_change *= 0.5
            continue
        model = LogisticModel(model.intercept + step.intercept, model.slope + step.slope)
        weighted_mean = sums.variance_x / sums.variance
        step.slope = (
            (sums.residual_x - weighted_mean * sums.residual)
            / (sums.variance_xx - weighted_mean * sums.variance_x)
        )
        step.intercept = sums.residual / sums.variance - weighted_mean * step.slope
        max_change = max(
            fabs(step.intercept + step.slope * min_x), fabs(step.intercept + step.slope * max_x)
        )
        if not isfinite(max_change):
            break
        if max_change < STEP_TOLERANCE:
            return LogisticModel(model.intercept + step.intercept, model.slope + step.slope)
    return model
