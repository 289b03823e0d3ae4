# Prints the number and the value of the orders.
BEGIN { FS = "\t" }
{ cents += $4 * $5 }
END { printf "%d orders, total %.2f\n", NR, cents / 100 }
