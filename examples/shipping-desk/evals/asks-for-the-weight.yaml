message: Quote a shipment by air
replies: [450]
live: [quote_shipping]
expect:
  asks: [weight]
  calls:
    - function: quote_shipping
      arguments: {mode: air, weight: 450}
  never_calls: [book_shipment]
  contains: "890"
