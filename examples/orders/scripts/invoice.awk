# Prints the invoice of $SHOP, given the accounts and then the orders. It fails for a shop that has no account.
BEGIN { FS = "\t"; shop = ENVIRON["SHOP"] "" }
FILENAME == ARGV[1] { if ($1 == shop) { account = $2; print "Invoice for " account }; next }
$2 == shop { printf "%s: %d x %s at %.2f\n", $1, $4, $3, $5 / 100; cents += $4 * $5 }
END {
    if (account == "") { print "shop " shop " has no account in " ARGV[1] | "cat >&2"; close("cat >&2"); exit 1 }
    printf "Total %.2f\n", cents / 100
}
