"""A column of times as Unix seconds, to the millisecond."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from radiofix.errors import InputError
from radiofix.flows.readers.hints import Hints
from radiofix.flows.readers.roles import unit_of
from radiofix.flows.readers.sheet import Sheet
from radiofix.tables.columns import PER_SECOND
from radiofix.tables.roles import Roles
from radiofix.types.scans import LATEST_TIME_S

UNIX_EPOCH_DAY = 25_569  # 1 January 1970, as spreadsheets count days
EARLIEST_UNIX_S = 1e9  # 2001; a smaller time counts from some start of its own
LATEST_UNIX_S = 4e9  # 2096
LONGEST_UNIX_STEP_S = 2 * 86_400  # five scans a second in nanoseconds would be further apart, taken as milliseconds
MAX_DATE_SHAPES = 20
LONGEST_USUAL_STEP_S = 200  # between scans, throttled phones included
CLOCK = re.compile(r"(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?")
DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d[0-5]\d[0-5]\d(\d{3})?")  # 20160603142501123

OnGuess = Callable[[str], None] | None


def read_times(sheet: Sheet, roles: Roles, hints: Hints, on_guess: OnGuess = None) -> np.ndarray:
    """Dates that may have the day or the month first are refused, unless there is an `on_guess` to tell."""
    column = roles["time"]
    values, not_number = sheet.lenient_numbers([column])
    if not_number.mean() > 0.5 or DIGITS.fullmatch(sheet.text(0, column)):
        time_s = _dates(sheet, roles, hints.day_first, on_guess)
    else:
        time_s = values[:, 0]
        sheet.refuse(~np.isfinite(time_s), [column], "is not a time")
        if per_second := PER_SECOND.get(hints.time_unit or unit_of(sheet, column) or ""):
            time_s = time_s / per_second
        elif _counts_days(time_s):
            time_s = (time_s - UNIX_EPOCH_DAY) * 86_400
        elif time_s.max() < EARLIEST_UNIX_S and on_guess is None:
            _refuse_long_steps(sheet, column, time_s)
        if np.median(time_s) > LATEST_TIME_S:
            time_s = time_s / _per_second(time_s)
    sheet.refuse(~(np.abs(time_s) <= LATEST_TIME_S), [column], "is not a time")
    return time_s.round(3)


def _per_second(times: np.ndarray) -> int:
    """Large times are Unix times in a small unit, or else a phone's count from when it was switched on."""
    steps = np.diff(np.unique(times))
    usual, step = np.median(times), np.median(steps) if len(steps) >= 2 else 0
    fitting = [per_second for per_second in PER_SECOND.values() if usual / per_second <= LATEST_TIME_S] or [1]
    if EARLIEST_UNIX_S < usual / fitting[0] < LATEST_UNIX_S and step / fitting[0] < LONGEST_UNIX_STEP_S:
        return fitting[0]
    return next((per_second for per_second in fitting if step / per_second <= LONGEST_USUAL_STEP_S), fitting[-1])


def _counts_days(times: np.ndarray) -> bool:
    """A spreadsheet's day numbers of this century. As seconds, nearly every step would be under two milliseconds."""
    if times.min() <= 36_526 or times.max() >= 73_051:
        return False
    steps = np.diff(np.unique(times))
    return bool(len(steps) and np.percentile(steps, 95) < 2e-3)


def _refuse_long_steps(sheet: Sheet, column: int, times: np.ndarray) -> None:
    steps = np.diff(np.unique(times))
    if len(steps) >= 2 and (step := np.median(steps)) > LONGEST_USUAL_STEP_S:
        raise InputError(
            f"{sheet.path}: {sheet.name(column)} goes up in steps of about {step:g}, which may be seconds or "
            "milliseconds. Say which with --unit s or --unit ms."
        )


def _dates(sheet: Sheet, roles: Roles, day_first: bool | None, on_guess: OnGuess) -> np.ndarray:
    column = roles["time"]
    text = _text(sheet, column)
    if CLOCK.fullmatch(text.dropna().iloc[0]):
        day = _text(sheet, roles["date"]).str.removesuffix(" 00:00:00") if "date" in roles else "1970-01-01"
        text = day + " " + text
    first = next(iter(text.dropna()), "")
    if DIGITS.fullmatch(first):
        readings = [_seconds(text.str.pad(17, "right", "0"), "%Y%m%d%H%M%S%f")]
    else:
        readings = [_seconds(text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True), "ISO8601")]
    if np.isnan(readings[0]).any():
        orders = (True, False) if day_first is None else (day_first,)
        readings += [_written(text, order) for order in orders]
    whole = [time_s for time_s in readings if not np.isnan(time_s).any()]
    if not whole:
        best = min(readings, key=lambda time_s: np.isnan(time_s).sum())
        sheet.refuse(np.isnan(best), [column], "is not a time; use Unix seconds or ISO 8601")
    if on_guess is None:
        cause = "may have the day or the month first; say which with --unit day-first or --unit month-first"
        sheet.refuse(whole[0] != whole[-1], [roles.get("date", column)], cause)
    elif (whole[0] != whole[-1]).any():
        on_guess("Its dates are read with the day first, which moves no position. If not: --unit month-first.")
    return whole[0]


def _written(text: pd.Series, day_first: bool) -> np.ndarray:
    """Dates of several shapes, as when a spreadsheet drops the seconds of some, all with day and month in one order."""
    time_s = np.full(len(text), np.nan)
    shapes = text.str.replace(r"\d+", "0", regex=True).str.replace(r"[A-Za-z]{3,}", "a", regex=True)
    for shape in shapes.dropna().unique()[:MAX_DATE_SHAPES]:
        rows = (shapes == shape).fillna(False).to_numpy(bool)
        with warnings.catch_warnings(action="ignore"):  # it warns when only the other order fits
            # pandas guesses a clock of twelve hours only from a time in the morning, after one o'clock.
            example = re.sub(r"(?i)\d\d?(:[\d:.]+ ?)[ap]m", r"07\1AM", text[rows].iloc[0][:60])
            form = guess_datetime_format(example, dayfirst=day_first) or ""
        if both := re.search(r"(%Y\W?)?%[dm](\W?)%[dm]", form):
            order = "%d{}%m" if day_first and not both[1] else "%m{}%d"  # nobody writes year, day, month
            form = form.replace(both[0], (both[1] or "") + order.format(both[2]))
        if "%d" in form:  # a bare year is no time
            time_s[rows] = _seconds(text[rows], form)
    return time_s


def _text(sheet: Sheet, column: int) -> pd.Series:
    return sheet.labels(column).dictionary_decode().to_pandas().astype("string")


def _seconds(text: pd.Series, form: str) -> np.ndarray:
    try:
        moments = pd.to_datetime(text, format=form, utc=True, errors="coerce")
    except (re.error, ValueError):  # a form guessed from a damaged date may name a field twice
        return np.full(len(text), np.nan)
    return (moments - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds().to_numpy()
