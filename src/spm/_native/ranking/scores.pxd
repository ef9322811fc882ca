# A pattern's score is the smallest difference between its support in its own class and its support
# in another class.


cdef inline double compute_support_difference(
    double own_count, double own_size, double other_count, double other_size
) noexcept nogil:
    """A correctly rounded quotient of integers, so that equal fractions compare equal."""
    return (own_count * other_size - other_count * own_size) / (own_size * other_size)
