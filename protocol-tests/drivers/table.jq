# From the JSON reports of several clients, a Markdown table of their totals and of each check that one did not pass.

def row: "| " + join(" | ") + " |";

. as $reports
| ([""] + map(.subject.client) | row),
  "|---" * (length + 1) + "|",
  (("passed", "failed", "unsupported", "inconclusive") as $verdict
    | ["Checks \($verdict)"] + map(.totals[$verdict] | tostring) | row),
  (range(.[0].checks | length) as $index
    | $reports | map(.checks[$index])
    | select(any(.verdict != "passed"))
    | ["`\(.[0].name)`"] + map(.verdict | if . == "failed" then "**failed**" else . end) | row)
