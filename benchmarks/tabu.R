# bnlearn's tabu search. Arguments: a table, a file for the edges, a score, and the columns that
# are categories. Prints the seconds of the second of two searches.
arguments <- commandArgs(trailingOnly = TRUE)
factors <- arguments[-(1:3)]
table <- read.csv(arguments[1], colClasses = "character", na.strings = "", check.names = FALSE)
for (name in names(table)) {
  table[[name]] <- if (name %in% factors) factor(table[[name]]) else as.numeric(table[[name]])
}

network <- bnlearn::tabu(table, score = arguments[3])
seconds <- system.time(bnlearn::tabu(table, score = arguments[3]))[["elapsed"]]

edges <- bnlearn::arcs(network)
colnames(edges) <- c("source", "target")
write.csv(edges, arguments[2], row.names = FALSE)
cat(seconds)
