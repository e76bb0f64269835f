"""Great Expectations' own page for the last gates, rebuilt from `quality_results`."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from jobs.core.gate import great_expectations

_SCRIPTS_AND_LINKS = (
    r'(?s)<script\b.*?</script>|</?(?:a|img|link)\b[^>]*>| on\w+="[^"]*"|@font-face\s*\{.*?\}|url\([^)]*\)'
)
_OFFLINE = """<head>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 14px/1.4 system-ui, sans-serif; margin: 24px !important; }
nav, footer, .modal, .col-md-2 { display: none; }
table { border-collapse: collapse; min-width: 60%; }
td, th { border-bottom: 1px solid #ddd; padding: 4px 12px; text-align: left; }
.badge { background: #eee; border-radius: 3px; padding: 1px 5px; }
.text-success::before { content: "✓"; color: #16794c; }
.text-danger::before { content: "✗"; color: #b3261e; }
</style>"""


def data_docs(checks: Sequence[Mapping[str, Any]], at: datetime) -> str:
    """Render the checks as a page that holds counts, and no row of the user's data.

    The page's links, and all that it would fetch from CDNs, are taken out.
    """
    gx = great_expectations()
    from great_expectations.render.renderer import ValidationResultsPageRenderer
    from great_expectations.render.view import DefaultJinjaPageView

    results, passed = [_result(gx, check) for check in checks], sum(check["passed"] for check in checks)
    validation = gx.core.ExpectationSuiteValidationResult(
        success=passed == len(checks),
        results=results,
        suite_name="sidmill",
        statistics={
            "evaluated_expectations": len(checks),
            "successful_expectations": passed,
            "unsuccessful_expectations": len(checks) - passed,
            "success_percent": 100 * passed / max(len(checks), 1),
        },
        meta={"run_id": gx.RunIdentifier("gates", at), "great_expectations_version": gx.__version__},
    )
    page = DefaultJinjaPageView().render(ValidationResultsPageRenderer().render(validation), show_how_to_buttons=False)
    return re.sub(_SCRIPTS_AND_LINKS, "", page).replace("<head>", _OFFLINE, 1)


def _result(gx: Any, check: Mapping[str, Any]) -> Any:
    """Return one check as a result. Its table is given as the column, by which Great Expectations groups results."""
    described = gx.expectations.ExpectColumnMeanToBeBetween(
        column=check["table_name"],
        max_value=1,
        description=f"{check['check_name']}, on {check['rows_checked']:,} rows",
        severity=check["severity"],
    )
    return gx.core.ExpectationValidationResult(
        success=check["passed"],
        expectation_config=described.configuration,
        result={"observed_value": f"{check['rows_failed']:,} rows fail"},
        exception_info={"raised_exception": False, "exception_message": None, "exception_traceback": None},
    )
