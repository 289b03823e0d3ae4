# Prints how much of each product the warehouse must pick.
BEGIN { FS = "\t" }
!($3 in quantity) { products[++count] = $3 }
{ quantity[$3] += $4 }
END { for (i = 1; i <= count; i++) printf "%6d  %s\n", quantity[products[i]], products[i] }
