"""One module for each file format."""

from spm._validation.errors import InputError, Parameter
from spm.io._formats import arff, delimited, gct, geo, h5ad
from spm.io._matrix import AnnotatedMatrix, ParseOptions
from spm.io._source import Source

_LINE_READERS = {"series matrix": geo.read_series, "GCT": gct.read_gct, "ARFF": arff.read_arff}


def read_matrix(source: Source, options: ParseOptions) -> AnnotatedMatrix:
    if source.format == "table":
        return delimited.read_delimited(source, options)
    if source.format == "h5ad":
        return h5ad.read_h5ad(source, options.layer)
    if source.format not in _LINE_READERS:
        raise source.make_content_error("expression values")
    if options.layer is not None:
        layer = Parameter("layer", options.layer)
        raise InputError(t"{source.path}: {layer} does not apply to the {source.format} format.")
    return _LINE_READERS[source.format](source.lines, options)
