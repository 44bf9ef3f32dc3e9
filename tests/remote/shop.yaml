openapi: 3.0.3
info: {title: Shop, version: "1"}
servers:
  - url: /v1
security:
  - bearer: []
paths:
  /orders/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: getOrder
      summary: Fetch an order.
      parameters:
        - {name: country, in: query, schema: {type: string, enum: [NO, SE]}}
        - {name: "tags[]", in: query, schema: {type: array, items: {type: string}}}
        - {name: X-Note, in: header, schema: {type: string}}
        - {name: Authorization, in: header, schema: {type: string}}
    delete:
      security:
        - login: []
  /orders:
    post:
      operationId: createOrder
      parameters:
        - {name: Idempotency-Key, in: header, required: true, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Order"}
  /refunds:
    post:
      operationId: refunds/create
      security:
        - key: []
      parameters:
        - {name: api_key, in: query, schema: {type: string}}
      requestBody:
        content:
          application/x-www-form-urlencoded:
            encoding:
              metadata: {style: deepObject, explode: true}
            schema:
              type: object
              required: [order]
              properties:
                order: {type: string}
                amount: {type: number}
                pin: {type: string}
                metadata: {type: object}
  /notes:
    put:
      operationId: putNote
      security: []
      requestBody:
        content:
          multipart/form-data:
            schema:
              properties:
                title: {type: string}
                file: {type: string, format: binary}
  /replies/{kind}:
    parameters:
      - {name: kind, in: path, required: true, schema: {type: string}}
    get: {operationId: look, security: [{key: []}, {bearer: []}]}
    post: {operationId: act}
  /images:
    post:
      operationId: upload
      requestBody:
        content:
          image/png: {}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    login: {type: http, scheme: basic}
    key: {type: apiKey, in: query, name: api_key}
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
  schemas:
    Base:
      type: object
      required: [id, item]
      properties:
        id: {type: string, readOnly: true}
        item: {type: string}
    Order:
      allOf:
        - $ref: "#/components/schemas/Base"
        - required: [quantity]
          properties:
            quantity: {type: integer, minimum: 0, exclusiveMinimum: true}
            gift: {type: string, nullable: true}
            due: {type: string, format: date, example: 2027-01-05}
            parts:
              type: array
              items: {$ref: "#/components/schemas/Order"}
    Unused: {type: string}
