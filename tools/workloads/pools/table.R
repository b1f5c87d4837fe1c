# SPDX-License-Identifier: MIT
# Filters, groups and sorts with data.table, on all CPUs rather than its default of half of them.
library(data.table)
setDTthreads(percent = 100)
set.seed(6)
rows <- 200000
sales <- data.table(shop = sample.int(1500, rows, replace = TRUE),
                    week = sample.int(52, rows, replace = TRUE), price = rexp(rows))
total <- 0
for (last in 27:52) {
  shops <- sales[week <= last, .(takings = sum(price), usual = mean(price)), keyby = shop]
  total <- total + sum(shops$takings / shops$usual) + sales[order(-week, shop)]$price[last]
}
writeLines(sprintf("%a", total))
