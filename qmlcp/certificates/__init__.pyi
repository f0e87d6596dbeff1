from .certificate import Certificate as Certificate
from .certificate import certify as certify
from .comparison import Comparison as Comparison
from .comparison import compare as compare
from .series import Series as Series
from .series import certify_series as certify_series
from .verdict import Verdict as Verdict
