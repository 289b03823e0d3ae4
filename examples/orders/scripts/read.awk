# Reads a CSV file of orders and prints one order a line, with tabs between
# order id, shop, product, quantity and price in cents. With -v report=1 it
# prints the number of orders and the shops as JSON instead. Needs LC_ALL=C.

BEGIN {
    OFS = "\t"
    wanted = split("order_id shop product quantity price", names, " ")
    utf8 = "[\302-\337][\200-\277]|[\340-\357][\200-\277][\200-\277]|[\360-\364][\200-\277][\200-\277][\200-\277]"
}

NR == 1 { sub(/^\357\273\277/, "") }

{
    sub(/\r$/, "")
    if ($0 == "") take("")
    pieces = split($0, piece, "\r")
    for (p = 1; p <= pieces; p++) take(piece[p])
}

END {
    if (failed) exit 1
    if (quoted) fail("a quote is never closed")
    if (!orders) fail("the file has no orders")
    if (report) printf "{\"orders\": %d, \"shops\": [%s]}\n", orders, shops
}

function fail(cause) {
    print (start ? "line " start ": " : "") cause | "cat >&2"
    close("cat >&2")
    failed = 1
    exit 1
}

# take reads one line. A row goes on in the next line while a quote is open.
function take(text,    rest) {
    line++
    if (!quoted) { start = line; count = 1; field[1] = "" }
    if (line == 1 && text ~ /^sep=.$/) return # a spreadsheet's hint, which the header repeats
    rest = text
    gsub(utf8, "", rest)
    if (rest ~ /[\200-\377]/) fail("the text is not UTF-8; save the file as CSV UTF-8")
    if (!columns) separator = match(text, /[,;\t]/) ? substr(text, RSTART, 1) : ","
    scan(text)
    if (quoted) { field[count] = field[count] " "; return }
    if (tidy()) { if (columns) order(); else header() }
}

function scan(text,    i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        if (quoted && c == "\"" && substr(text, i + 1, 1) == "\"") field[count] = field[count] substr(text, ++i, 1)
        else if (c == "\"" && (quoted || field[count] ~ /^ *$/)) quoted = !quoted
        else if (c == separator && !quoted) field[++count] = ""
        else field[count] = field[count] c
    }
}

# tidy trims the fields and returns the number of the last one that is not empty.
function tidy(    i, last) {
    for (i = 1; i <= count; i++) {
        gsub(/\302\240|[\001-\037\177]/, " ", field[i])
        gsub(/^ +| +$/, "", field[i])
        if (field[i] != "") last = i
    }
    return filled = last + 0
}

function header(    i, name) {
    for (i = 1; i <= filled; i++) {
        name = tolower(field[i])
        gsub(/[ -]+/, "_", name)
        if (name in column) column[name] = -1; else column[name] = i
    }
    for (i = 1; i <= wanted; i++) {
        if (!(names[i] in column)) fail("the header has no column " names[i] "; the first row must name order_id, shop, product, quantity and price")
        if (column[names[i]] < 0) fail("the header has the column " names[i] " twice")
    }
    columns = filled
}

function order(    id, shop, product, quantity, price) {
    if (filled > columns) fail("the row has " filled " fields and the header " columns "; put quotes around a value that holds \"" separator "\"")
    id = value("order_id", ".", "")
    shop = tolower(value("shop", "^[A-Za-z0-9_-]+$", "a code made of a-z, 0-9, - and _"))
    product = value("product", ".", "")
    quantity = value("quantity", "^[0-9]+([.,]00?)?$", "a whole number such as 1200") + 0
    # Three digits after a point or comma could be thousands, so they are refused.
    price = value("price", "^[0-9]+([.,][0-9][0-9]?)?$", "an amount such as 1234.50")
    sub(/,/, ".", price)
    if (quantity < 1 || quantity > 99999) fail("the quantity must be from 1 to 99999")
    if (price + 0 >= 1000000) fail("the price must be under 1000000")
    if (id in seen) fail("order " id " is on line " seen[id] " too")
    seen[id] = start
    orders++
    if (!(shop in known)) { known[shop]; shops = shops (shops ? ", " : "") "\"" shop "\"" }
    if (!report) print id, shop, product, quantity, sprintf("%.0f", price * 100)
}

function value(name, form, description,    text) {
    text = column[name] <= count ? field[column[name]] : ""
    if (text == "") fail("the " name " is missing")
    if (text !~ form) fail("the " name " \"" text "\" is not " description)
    return text
}
