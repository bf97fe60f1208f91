"""The HTML report: one self-contained page, and the same tables for notebooks.

page = Page(evaluation, gain_curves(datasets, evaluation), title="Backtest of USDJPY")
write_report(Path("out.html"), page)
"""

from ticktree_lab.report.curves import Curve, gain_curves
from ticktree_lab.report.page import CalibrationBin, Line, Page, TreeNode
from ticktree_lab.report.render import notebook_html, write_report

__all__ = [
    "CalibrationBin",
    "Curve",
    "Line",
    "Page",
    "TreeNode",
    "gain_curves",
    "notebook_html",
    "write_report",
]
