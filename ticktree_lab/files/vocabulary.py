"""What vendors call their columns. Within a role, earlier names are preferred."""

import re
import unicodedata
from collections.abc import Sequence


def key(name: str) -> str:
    """A name without its case, accents, punctuation, unit or numbering (`4. close`, `Close.1`)."""
    name = re.sub(r"^\d[a-z]?\. |(?<=\w)\s*[(\[].*[)\]]$|\.\d+$", "", name.strip())
    letters = unicodedata.normalize("NFKD", name.casefold().replace("ı", "i"))  # noqa: RUF001
    return "".join(letter for letter in letters if letter.isalnum())


def _keys(names: str) -> tuple[str, ...]:
    return tuple(key(name) for name in names.split())


TIME = _keys(
    """timestamp datetime date_and_time ts_event open_time time date dtyyyymmdd trade_date gmt_time
    utc_time time_utc date_utc datetime_utc timestamp_utc local_time unix unix_time unix_timestamp
    epoch ts t dt window_start sip_timestamp transact_time trade_time time_period_start start_time
    time_open snapped_at observation_date dates day month period close_time ts_recv
    fecha hora datum zeit uhrzeit data heure ora tarih tanggal ngày дата время czas tijd
    日付 日付け 日時 日期 时间 時間 날짜 일자 تاريخ"""
)
CLOSE = _keys(
    """close close/last close_price closing_price closing price_close px_close c mid_close mid_c
    close_close_price_adjusted_for_splits cierre schluss schlusskurs clôture chiusura fechamento
    zamknięcie slot slotkoers закрытие kapanis 終値 收盘 收盘价 收盤 收市 종가
    last last_price px_last latest ltp último zuletzt dernier laatste ostatnio senaste terakhir
    şimdi lần_cuối settle settlement settlement_price
    price trade_price px precio preis kurs prix cours prezzo preço koers цена fiyat 价格 価格
    mid mid_price midpoint"""
)
ADJUSTED = _keys("adj_close adjusted_close adjusted close_adj adj_price")
BID = _keys(
    "bid bid_price bid_close close_bid bid_c best_bid best_bid_price bid_px bid_px_00 px_bid geld"
)
ASK = _keys(
    """ask ask_price ask_close close_ask ask_c best_ask best_ask_price ask_px ask_px_00 px_ask brief
    offer offer_price"""
)
HIGH = _keys(
    """high h high_price px_high máximo máxima hoch plus_haut massimo max макс najwyższy hoog yüksek
    高値 高 最高 最高价 고가"""
)
LOW = _keys(
    """low l low_price px_low mínimo mínima tief plus_bas min мин najniższy laag düşük
    安値 低 最低 最低价 저가"""
)
SYMBOL = _keys(
    """symbol ticker sym symbols tickers instrument pair currency_pair contract security ric isin
    ts_code code stock asset coin product product_id market name símbolo тикер 代码 instrument_id
    permno"""
)
POSITION = _keys("position positions pos target target_position net_position signal exposure")
REBASE = _keys("rebase")
HELD = _keys("held_position held")
NOT_A_PRICE = _keys(
    """open o open_price px_open apertura abertura eröffnung ouverture ouv otwarcie откр 始値 开盘
    시가 volume vol v tickvol tick_volume volumen объём wolumen 出来高 交易量 成交量 거래량 size qty
    quantity amount count trades n transactions open_interest openint oi spread change chg var
    return returns pnl profit equity dividends stock_splits id index flags per side action
    p_down p_flat p_up fill fill_price"""
)
MARKET_TERMS = {
    "point_value": _keys("point_value big_point_value multiplier contract_multiplier"),
    "commission": _keys("commission commissions fee fees"),
    "slippage": _keys("slippage"),
    "cost_bps": _keys("cost_bps"),
    "position_limit": _keys("position_limit"),
    "max_gain": _keys("max_gain"),
    "min_gain": _keys("min_gain"),
}
KNOWN = (
    frozenset()
    .union(TIME, CLOSE, ADJUSTED, BID, ASK, HIGH, LOW, SYMBOL, POSITION, REBASE, HELD, NOT_A_PRICE)
    .union(*MARKET_TERMS.values())
)


def matches(names: Sequence[str], role: Sequence[str]) -> list[int]:
    """The indexes of the names that have this role, best first."""
    keys = [key(name) for name in names]
    return sorted((i for i, k in enumerate(keys) if k in role), key=lambda i: role.index(keys[i]))


def words(name: str) -> set[str]:
    """The words of a compound name such as `AAPL.Close` or `closePrice`."""
    return set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
