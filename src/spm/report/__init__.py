"""Self-contained HTML reports."""

from spm.report._document import list_figures, write_report

__all__ = ["list_figures", "write_report"]
