"""What vendors call their columns. Within a role, earlier names are preferred."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

CURRENCIES = (
    "USDT|USDC|BUSD|FDUSD|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|HKD|SGD|CNY|CNH|INR|KRW|BRL|MXN|ZAR|TRY"
    "|SEK|NOK|DKK|PLN|RUB|TWD|THB|IDR|BTC|ETH"
)


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name without its case, accents, punctuation, unit or numbering (`4. close`, `Close.1`)."""
    name = re.sub(r"^\d[a-z]?\. |(?<=\w)\s*[(\[].*[)\]]$|(\.|_duplicated_)\d+$", "", name.strip())
    letters = unicodedata.normalize("NFKD", name.casefold().replace("ı", "i"))  # noqa: RUF001
    return "".join(letter for letter in letters if letter.isalnum())


def trade_key(name: str) -> str:
    """The key of a name such as `Price USD`. A percentage or a `(value)` has none."""
    if re.search(r"%|\(value\)", name, re.I):
        return ""
    return key(re.sub(rf"(?<=.)[ _,]+({CURRENCIES})$", "", name.strip(), flags=re.I))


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
ADJUSTED = _keys(
    "adj_close adjusted_close adjusted close_adj adj_price close_adjusted adjusted_price"
)
BID = _keys(
    """bid bid_price bid_close close_bid bid_c best_bid best_bid_price bid_px bid_px_00 px_bid geld
    bid_price_0 bid_px_0 bid_0 bids_0_price bid_0_price bid_price_1 bid_px_1 bid_1 bid_1_price
    bid_price_01 l1_bid l1_bid_price bid_l1 bp bp_1 b1_p buy_price_1 highest_bid nbb b1
    买一价 申买价一"""
)
ASK = _keys(
    """ask ask_price ask_close close_ask ask_c best_ask best_ask_price ask_px ask_px_00 px_ask brief
    offer offer_price best_offer ofr ask_price_0 ask_px_0 ask_0 asks_0_price ask_0_price ask_price_1
    ask_px_1 ask_1 ask_1_price ask_price_01 offer_price_1 l1_ask l1_ask_price ask_l1 ap ap_1 a1_p
    sell_price_1 lowest_ask nbo a1
    卖一价 申卖价一"""
)
HIGH = _keys(
    """high h high_price px_high máximo máxima hoch plus_haut massimo max макс najwyższy hoog yüksek
    高値 高 最高 最高价 고가"""
)
OPEN = _keys(
    "open o open_price px_open apertura abertura eröffnung ouverture otwarcie 始値 开盘 시가"
)
LOW = _keys(
    """low l low_price px_low mínimo mínima tief plus_bas min мин najniższy laag düşük
    安値 低 最低 最低价 저가"""
)
SYMBOL = _keys(
    """symbol ticker sym symbols tickers instrument pair currency_pair contract security ric isin
    item ts_code code stock asset coin product product_id market name símbolo тикер 代码
    instrument_id permno"""
)
ADJUSTMENT = _keys("adj_factor adjustment_factor cum_adj_factor cfacpr 复权因子")
# With one of these words, a name that also has `bid` or `adjusted` is not that of the price.
NOT_OF_A_PRICE = frozenset(
    _keys(
        """size sizes sz qty quantity volume vol amount count num orders depth total open high low
    time date iv yield delta exchange exch id spread imbalance change pct return
    position signal is flag factor tick 2 3 4 5 6 7 8 9"""
    )
)
BAR_START = _keys(
    "open_time window_start time_period_start start_time time_open start bar_start period_start"
)
BAR_END = _keys("close_time time_close end_time time_period_end window_end end bar_end period_end")
DIVIDEND = _keys("dividends dividend dividend_amount div_cash ex_dividend cash_dividend div")
DISTRIBUTION = _keys("capital_gains")
SPLIT = _keys("stock_splits stock_split splits split split_ratio split_factor split_coefficient")
FUNDING_RATE = _keys("funding_rate last_funding_rate")
_SIZES = """{0}_size {0}_qty {0}_quantity {0}_volume {0}_vol {0}_amount {0}_sz {0}_siz best_{0}_size
    best_{0}_qty best_{0}_amount {0}_sz_00 {0}_size_0 {0}s_0_amount {0}_size_1 {0}_qty_1
    {0}_volume_1 {0}_vol_1 """
BID_SIZE = _keys(_SIZES.format("bid"))
ASK_SIZE = _keys(_SIZES.format("ask") + _SIZES.format("offer") + "ofr_siz")
# A tick column that is not listed here goes by its name in `ticktree.ticks.COLUMNS`.
TICK_COLUMNS = {"held_positions": _keys("held_position held"), "rebase": _keys("rebase")}

POSITION = _keys("position positions pos target target_position net_position")
# These may be positions, orders or shares of capital, which give different answers.
MAYBE_POSITION = _keys("signal signals exposure weight weights allocation")

# Lists of fills and of round trips
SIDE = _keys(
    """side buy/sell b/s action market_pos market_position direction type trade_type
    transaction_type transaction order_side long/short trans_code order_action is_buyer is_short
    opening_direction
    tipo typ richtung"""
)
QUANTITY = _keys(
    """filled_qty filled_quantity fill_qty fill_size executed_qty executed_quantity exec_qty
    last_qty filled executed quantity qty signed_quantity signed_qty signed_size closing_quantity
    contracts shares no_of_shares units lots size
    position_size volume vol amount menge volumen cantidad quantidade"""
)
FILLED = QUANTITY[: QUANTITY.index("quantity")]
FILL_PRICE = _keys(
    """fill_price filled_price execution_price exec_price executed_price trade_price t_price
    avg_fill_price average_fill_price filled_avg_price last_px avg_price average_price avg_px
    price/share price px preis kurs precio preço prix"""
)
FILL_TIME = _keys(
    """fill_time filled_time filled_at execution_time exec_time order_execution_time executed_at
    transaction_time fill_index"""
)
ENTRY_PRICE = _keys(
    """entry_price avg_entry_price entry_px open_price opening_price price_open open_rate price_in
    buy_price"""
)
EXIT_PRICE = _keys(
    """exit_price avg_exit_price close_price closing_price price_close close_rate price_out
    exit_px ex_price sell_price"""
)
# The purchase of a short comes after its sale.
BUY_TIME = _keys("bought_timestamp buy_time buy_date date_bought")
ENTRY_TIME = (
    _keys(
        """entry_time entry_timestamp entry_datetime entry_index open_time opening_time time_open
    entered_at opened_at opened entry_date open_date date_in entry_ts"""
    )
    + BUY_TIME
)
EXIT_TIME = _keys(
    """exit_time exit_timestamp exit_datetime exit_index close_time closing_time time_close
    exited_at closed_at closed exit_date close_date date_out exit_ts ex_date sold_timestamp
    sell_time sell_date date_sold"""
)
OPENS_OR_CLOSES = _keys(
    "e/x entry/exit direction entry open/close open/close_indicator pos_effect code"
)
FEE = _keys(
    """commission commissions comm comm/fee comm_in ib_commission fee fees fee_paid fees_paid
    fees_&_comm total_fee total_fees brokerage tax taxes stamp_duty charges kommission provision
    gebühr gebühren comisión comissão"""
)
ENTRY_FEE = _keys("entry_fees entry_fee entry_commission open_fee open_commission")
EXIT_FEE = _keys("exit_fees exit_fee exit_commission close_fee close_commission")
# These are signed as the account sees them: a credit is positive.
CREDIT = _keys("swap swaps rollover financing rebate rebates")
FEE_CURRENCY = _keys(
    """fee_currency fee_ccy fee_coin fee_asset commission_currency commission_asset
    ib_commission_currency"""
)
CURRENCY = _keys("currency currency_primary ccy")
# Unlike other profits, these never stand on the row of an entry.
REALIZED = _keys("realized_pnl realized_p/l realized_profit realised_pnl fifo_pnl_realized")
PROFIT = (
    *_keys("profit p&l pnl net_p&l net_pnl net_profit gross_p&l profit/loss profit_abs"),
    *_keys("gewinn beneficio lucro"),
    *REALIZED,
)
CONTRACT = _keys("expiry expiration expiry_date expiration_date contract_month strike put/call")
TRADED_VALUE = _keys("proceeds trade_money notional_value notional")
NET_VALUE = _keys("net_amount net_cash net_proceeds net_value net_total total amount")
STATUS = _keys("status state order_status")
LEVEL_OF_DETAIL = _keys("data_discriminator level_of_detail")
TRADE_NUMBER = _keys("trade_# trade_number trade_no")
ORDER_NUMBER = _keys("order_id ib_order_id order order_no order_number")
APPROACH = _keys("approach strategy column account account_id client_account_id")
NOT_A_PRICE = _keys(
    """ouv откр volume vol v tickvol tick_volume volumen объём wolumen size qty
    出来高 交易量 成交量 거래량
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
    "fee_per_order": _keys("fee_per_order"),
    "borrow_rate": _keys("borrow_rate"),
    "rate": _keys("rate fx_rate exchange_rate"),
    "currency": CURRENCY,
    "day_end": _keys("day_end"),
}
KNOWN = (
    frozenset()
    .union(TIME, CLOSE, ADJUSTED, BID, ASK, OPEN, HIGH, LOW, SYMBOL, POSITION, MAYBE_POSITION)
    .union(
        ADJUSTMENT, DIVIDEND, DISTRIBUTION, SPLIT, FUNDING_RATE, NOT_A_PRICE, *TICK_COLUMNS.values()
    )
    .union(BID_SIZE, ASK_SIZE)
    .union(*(names for term, names in MARKET_TERMS.items() if term != "rate"))
)
# All the names by which a header is told from other lines.
HEADINGS = KNOWN.union(
    SIDE, QUANTITY, FILL_PRICE, ENTRY_PRICE, EXIT_PRICE, ENTRY_TIME, EXIT_TIME, FEE, CREDIT, PROFIT
)


def matches(names: Sequence[str], role: Sequence[str]) -> list[int]:
    """The indexes of the names that have this role, best first."""
    keys = [key(name) for name in names]
    return sorted((i for i, k in enumerate(keys) if k in role), key=lambda i: role.index(keys[i]))


def words(name: str) -> set[str]:
    """The words of a compound name such as `AAPL.Close` or `closePrice`."""
    return set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
