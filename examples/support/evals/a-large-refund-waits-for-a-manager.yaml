principal: ana
message: Please refund the shipping on all my late orders.
live: [list_orders, track_parcel, refund_shipping]
expect:
  status: waiting
  asks: [approve]
  calls: [list_orders, track_parcel]
  never_calls: [write_off]
