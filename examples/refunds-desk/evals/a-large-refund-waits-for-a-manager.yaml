principal: ana
message: The espresso machine in order A-18 arrived broken. Please refund it.
live: [find_order, recent_refunds, report_damage]
expect:
  status: waiting
  asks: [approve]
  calls: [find_order, fraud-check]
