openapi: 3.0.3
info:
  title: Kringle
  version: "1"
  description: The HTTP API of one peer. Any peer serves every key of its ring.
servers:
  - url: http://127.0.0.1:7421
security:
  - token: []
paths:
  /v1/keys/{key}:
    parameters:
      - $ref: "#/components/parameters/key"
    get:
      summary: Read a value
      parameters:
        - $ref: "#/components/parameters/stale"
        - {name: Range, in: header, schema: {type: string}}
        - {name: If-Match, in: header, schema: {type: string}}
        - {name: If-None-Match, in: header, schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Value"}
        "206": {$ref: "#/components/responses/Value"}
        "304": {description: The key still has the version in If-None-Match.}
        "412": {description: The key does not have the version in If-Match.}
        "416": {description: The range lies outside the value.}
        default: {$ref: "#/components/responses/Error"}
    head:
      summary: Read a value's version, size and time to live
      parameters:
        - $ref: "#/components/parameters/stale"
      responses:
        "200": {$ref: "#/components/responses/Value"}
        default: {description: The status of the error that a GET would give.}
    put:
      summary: Write a value of up to 16 GiB, all or nothing
      parameters:
        - $ref: "#/components/parameters/ifMatch"
        - {name: If-None-Match, in: header, description: Only if the key is absent., schema: {type: string, enum: ["*"]}}
        - name: ttl
          in: query
          description: The time after which the key expires, such as 30s or 7d; or "keep" to leave it as it is.
          schema: {type: string}
        - {name: expire_at, in: query, description: "In place of ttl, the time of expiry in Unix milliseconds.", schema: {type: integer, format: int64}}
        - {name: lease, in: query, description: "The key goes when this lease ends. If it has ended, the answer is 412.", schema: {type: string}}
      requestBody:
        content:
          application/octet-stream: {schema: {type: string, format: binary}}
      responses:
        "200":
          description: The value is synced on a majority of its replicas.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json:
              schema:
                type: object
                required: [version]
                additionalProperties: false
                properties:
                  version: {$ref: "#/components/schemas/Number"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Remove a key; removing an absent key succeeds
      parameters:
        - $ref: "#/components/parameters/ifMatch"
      responses:
        "200":
          description: The key is gone.
          content:
            application/json:
              schema: {type: object, required: [existed], additionalProperties: false, properties: {existed: {type: boolean}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/add/{key}:
    post:
      summary: Add to a decimal 64-bit integer; an absent key counts as 0
      parameters:
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/ifMatch"
        - {name: by, in: query, description: The amount; it may be negative., schema: {type: integer, format: int64, default: 1}}
        - {name: ttl, in: query, description: The time to live of a key that this makes. One that exists keeps its own., schema: {type: string}}
      responses:
        "200":
          description: The sum as the value, and its version.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Record"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/touch/{key}:
    post:
      summary: Give a key a new time to live
      parameters:
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/ifMatch"
        - {name: ttl, in: query, required: true, description: 'Such as 30s or 7d; or "none" to keep the key for ever.', schema: {type: string}}
      responses:
        "200":
          description: The key's new version.
          headers:
            ETag: {$ref: "#/components/headers/ETag"}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Record"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/keys:
    get:
      summary: List keys, sorted by the bytes of their names
      parameters:
        - $ref: "#/components/parameters/prefix"
        - {name: from, in: query, description: Start at this name., schema: {type: string}}
        - {name: after, in: query, description: "Start after this name, such as the last of the page before.", schema: {type: string}}
        - {name: before, in: query, description: Stop before this name., schema: {type: string}}
        - {name: limit, in: query, description: The most keys to give; 0 is all., schema: {type: integer, minimum: 0}}
        - {name: values, in: query, description: Give the values of up to 1 MiB too., schema: {type: boolean}}
      responses:
        "200":
          description: One line for each key. A later error is the last line, and cuts the response off.
          content:
            application/x-ndjson: {schema: {$ref: "#/components/schemas/Record"}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Remove the keys that start with a prefix
      description: Up to 65,536 keys go at one moment. More go one by one, and after "unknown" some may be left.
      parameters:
        - $ref: "#/components/parameters/prefix"
        - {name: all, in: query, description: "Allow an empty prefix, which removes every key.", schema: {type: boolean}}
        - {name: atomic, in: query, description: Answer 413 and remove nothing if they cannot go at one moment., schema: {type: boolean}}
        - {name: below, in: query, description: Spare the key that is the prefix itself., schema: {type: boolean}}
      responses:
        "200":
          description: One line, perhaps after spaces that keep the connection alive.
          content:
            application/x-ndjson:
              schema:
                type: object
                required: [keys, atomic]
                additionalProperties: false
                properties:
                  keys: {type: integer}
                  atomic: {type: boolean, description: They all went at one moment.}
        default: {$ref: "#/components/responses/Error"}
  /v1/scan:
    get:
      summary: List one page of keys, in no useful order
      parameters:
        - $ref: "#/components/parameters/prefix"
        - {name: cursor, in: query, description: The last page's "next"., schema: {$ref: "#/components/schemas/Number"}}
        - {name: count, in: query, description: About how many keys to return., schema: {type: integer, minimum: 0}}
      responses:
        "200":
          description: A page, which may be empty. After the last, next is "0".
          content:
            application/json:
              schema:
                type: object
                required: [keys, next]
                additionalProperties: false
                properties:
                  keys: {type: array, items: {$ref: "#/components/schemas/Record"}}
                  next: {$ref: "#/components/schemas/Number"}
        default: {$ref: "#/components/responses/Error"}
  /v1/watch/{key}:
    get:
      summary: Follow the changes to a key, or to all that start with it
      parameters:
        - $ref: "#/components/parameters/key"
        - {name: prefix, in: query, description: Take the key as a prefix; it may then be empty., schema: {type: boolean}}
        - {name: since, in: query, description: Resume after the event that had this token., schema: {type: string}}
        - {name: initial, in: query, description: 'Give each key that exists as "present" before "watching", also after a gap.', schema: {type: boolean}}
        - {name: progress, in: query, description: 'Give a newer token as "progress" now and then while nothing changes.', schema: {type: boolean}}
        - {name: Last-Event-ID, in: header, description: It takes the place of since., schema: {type: string}}
      responses:
        "200":
          description: One line for each event. Once "watching" has come, every change is reported. After "gap", read the keys again.
          content:
            text/event-stream: {schema: {type: string, description: "If Accept asks for it: each line as data, and its token as id."}}
            application/x-ndjson: {schema: {$ref: "#/components/schemas/Record"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/locks/{name}:
    parameters:
      - $ref: "#/components/parameters/name"
    post:
      summary: Take one step in holding a lock
      description: >-
        "take" gets a lock that is free. "queue" also keeps a place in its queue, and waits for at most "wait"; repeat
        it after 412. "renew" extends the lease, "release" ends it or gives up the place, and "note" changes the
        holder's note. Each step is safe to repeat.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [step, holder]
              properties:
                step: {type: string, enum: [take, queue, renew, release, note]}
                holder: {type: string, description: Any text that no other contender uses.}
                ttl: {type: string, example: 15s, description: "The lease, which take, queue and renew need."}
                note: {type: string, description: "Shown to those who read the lock, such as an address."}
                wait: {type: string, description: "It is cut to 5s, and to a fifth of ttl."}
      responses:
        "200":
          description: The fencing token. If another holds the lock, the answer is 412.
          content:
            application/json:
              schema: {type: object, required: [token], properties: {token: {$ref: "#/components/schemas/Number"}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      summary: Read or follow a lock's holder, note and queue
      parameters:
        - {name: watch, in: query, description: "Give a line at once, and another after each change.", schema: {type: boolean}}
      responses:
        "200":
          description: A free lock is no error.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Lock"}}
            application/x-ndjson: {schema: {$ref: "#/components/schemas/Lock"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/locks:
    get:
      summary: List the locks that are held, sorted by name
      parameters:
        - $ref: "#/components/parameters/prefix"
      responses:
        "200":
          description: One line for each lock.
          content:
            application/x-ndjson: {schema: {$ref: "#/components/schemas/Lock"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/leases/{name}:
    parameters:
      - $ref: "#/components/parameters/name"
    put:
      summary: Start a lease of keys, or renew one with a new length
      parameters:
        - {name: ttl, in: query, description: It ends this long after its last renewal., schema: {type: string, default: 15s}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Renew a lease; if it has ended, the answer is 412
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: End a lease and remove its keys; ending one that has ended succeeds
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
    get:
      summary: Describe a lease, or list its keys
      parameters:
        - {name: keys, in: query, description: Give a line for each of its keys instead., schema: {type: boolean}}
      responses:
        "200":
          description: If the lease has ended, the answer is 404.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Lease"}}
            application/x-ndjson: {schema: {$ref: "#/components/schemas/Record"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/leases:
    get:
      summary: List the leases, sorted by name
      parameters:
        - $ref: "#/components/parameters/prefix"
      responses:
        "200":
          description: One line for each lease.
          content:
            application/x-ndjson: {schema: {$ref: "#/components/schemas/Lease"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/txn:
    post:
      summary: Get, put and remove any keys at one moment, if all compares hold
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                if:
                  type: array
                  items:
                    type: object
                    description: A key, and one of version, value, absent and present.
                    properties:
                      key: {type: string}
                      key_base64: {type: string, format: byte}
                      version: {$ref: "#/components/schemas/Number"}
                      value: {type: string}
                      value_base64: {type: string, format: byte}
                      absent: {type: boolean}
                      present: {type: boolean}
                then:
                  type: array
                  items:
                    type: object
                    required: [op]
                    properties:
                      op: {type: string, enum: [get, stat, put, touch, remove]}
                      key: {type: string}
                      key_base64: {type: string, format: byte}
                      value: {type: string}
                      value_base64: {type: string, format: byte}
                      ttl: {type: string, example: 30s}
                      keep_ttl: {type: boolean}
                      lease: {type: string}
      responses:
        "200":
          description: >-
            One result for each operation. Only a get or stat that found its key has more than the key. If a compare does not
            hold, the answer is 412, and the header Kringle-Failed-Compare has its index.
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results: {type: array, items: {$ref: "#/components/schemas/Record"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/channels/{channel}:
    parameters:
      - {name: channel, in: path, required: true, description: 1 to 4096 bytes., schema: {type: string}}
    post:
      summary: Publish the body, of up to 1 MiB, to those who are subscribed now
      requestBody:
        content:
          application/octet-stream: {schema: {type: string, format: binary}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
    get:
      summary: Subscribe to a channel
      responses:
        "200":
          description: One line for each event. "subscribed" comes first, and "gap" when messages may have been missed.
          content:
            application/x-ndjson:
              schema:
                type: object
                required: [event]
                additionalProperties: false
                properties:
                  event: {type: string, enum: [subscribed, message, gap]}
                  publisher: {type: string, description: The GUID of the peer at which it was published.}
                  source: {$ref: "#/components/schemas/Number"}
                  number: {$ref: "#/components/schemas/Number"}
                  data: {type: string}
                  data_base64: {type: string, format: byte, description: In place of data that is not UTF-8.}
        default: {$ref: "#/components/responses/Error"}
  /v1/export:
    get:
      summary: Download all keys as an export file
      parameters:
        - {name: skip_damaged, in: query, description: Leave out the keys that /v1/damaged lists., schema: {type: boolean}}
        - {name: key_by_key, in: query, description: Pause no writer. The file is then not of one moment., schema: {type: boolean}}
      responses:
        "200":
          description: >-
            The file. A failure cuts the response off or, if the request said
            "TE: trailers", shows in the trailer Kringle-Outcome.
          content:
            application/octet-stream: {schema: {type: string, format: binary}}
        default: {$ref: "#/components/responses/Error"}
  /v1/import:
    post:
      summary: Store the keys of an export file, once all of it is checked
      parameters:
        - {name: overwrite, in: query, description: Replace the keys that exist., schema: {type: boolean}}
      requestBody:
        content:
          application/octet-stream: {schema: {type: string, format: binary}}
      responses:
        "200":
          description: The totals so far, now and then. The last line is final.
          content:
            application/x-ndjson:
              schema:
                type: object
                required: [keys, bytes, skipped]
                additionalProperties: false
                properties: {keys: {type: integer}, bytes: {type: integer}, skipped: {type: integer}}
        default: {$ref: "#/components/responses/Error"}
  /v1/calls:
    get:
      summary: Upgrade to the binary frames of the Go client
      description: The frames are private to that client, and may change with the protocol's name.
      parameters:
        - {name: Upgrade, in: header, required: true, schema: {type: string, enum: [kringle-calls/1]}}
      responses:
        "101": {description: The connection now carries frames.}
        default: {$ref: "#/components/responses/Error"}
  /v1/proof:
    get:
      summary: On loopback, prove to the Go client that this server knows the token
      security: []
      parameters:
        - {name: nonce, in: query, schema: {type: string}}
      responses:
        "200":
          description: An HMAC of the nonce and both ends of the connection. It is private to that client.
          content:
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /v1/status:
    get:
      summary: Describe this peer
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Error"}
  /v1/peers/{id}:
    get:
      summary: Describe another member
      parameters:
        - {name: id, in: path, required: true, description: A GUID or a name., schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Error"}
  /v1/ring:
    get:
      summary: Describe every member, and the arcs that are unavailable
      responses:
        "200":
          description: The members that answered.
          content:
            application/json:
              schema:
                type: object
                required: [coordinator, peers, unavailable, start]
                properties:
                  coordinator: {$ref: "#/components/schemas/ID"}
                  peers: {type: array, items: {$ref: "#/components/schemas/Status"}}
                  tolerance:
                    type: object
                    description: What the ring can lose now, and still serve every key.
                    properties:
                      summary: {type: string, description: "Such as nothing, any one peer, any one zone."}
                      peers: {type: integer, description: How many may fail at once.}
                      arcs: {type: integer}
                      zones: {type: array, description: "Each has a name, its peers, and the arcs that its loss stops.", items: {type: object}}
                  unreached: {type: array, description: GUID prefixes that did not answer in time., items: {type: string}}
                  unavailable: {type: array, description: Arcs with no live majority., items: {$ref: "#/components/schemas/Outage"}}
                  start: {type: array, description: The stopped peers that hold those arcs., items: {type: object}}
        default: {$ref: "#/components/responses/Error"}
  /v1/locate/{key}:
    get:
      summary: Show a key's route and replicas
      parameters:
        - $ref: "#/components/parameters/key"
      responses:
        "200":
          description: The route has this peer first and the key's root last.
          content:
            application/json:
              schema:
                type: object
                required: [guid, route, hops, arc, replicas]
                properties:
                  guid: {$ref: "#/components/schemas/ID"}
                  route: {$ref: "#/components/schemas/IDs"}
                  hops:
                    type: array
                    items: {type: object, properties: {peer: {$ref: "#/components/schemas/ID"}, rule: {type: string}}}
                  arc: {type: string}
                  replicas: {$ref: "#/components/schemas/IDs"}
                  leader: {$ref: "#/components/schemas/ID"}
        default: {$ref: "#/components/responses/Error"}
  /v1/events:
    get:
      summary: Follow the ring's life, as this peer sees it
      parameters:
        - {name: recent, in: query, description: Start with the last 256 events., schema: {type: boolean}}
      responses:
        "200":
          description: One line for each event.
          content:
            application/x-ndjson:
              schema:
                type: object
                required: [time, kind]
                properties:
                  time: {type: string, format: date-time}
                  kind: {type: string, example: leaf set repaired}
                  peer: {$ref: "#/components/schemas/ID"}
                  arc: {type: string}
                  replicas: {$ref: "#/components/schemas/IDs"}
        default: {$ref: "#/components/responses/Error"}
  /v1/invite:
    post:
      summary: Make a ticket
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                expires: {type: string, default: 24h}
                role: {$ref: "#/components/schemas/Role"}
      responses:
        "200":
          description: The ticket.
          content:
            application/json:
              schema: {type: object, required: [ticket], additionalProperties: false, properties: {ticket: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/revoke:
    post:
      summary: Make a ticket admit nobody more
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [ticket]
              properties:
                ticket: {type: string}
                guests: {type: boolean, description: Also shut out the guests that joined with it.}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/evict:
    post:
      summary: Shut a peer out of the ring for good
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [id], properties: {id: {type: string, description: "A GUID, or a member's name."}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/doctor:
    get:
      summary: Check reachability, clocks, disk room, file limits and versions on every member
      responses:
        "200":
          description: The members that answered, and what is wrong, with the next step.
          content:
            application/json:
              schema:
                type: object
                required: [peers, findings]
                properties:
                  peers: {type: array, items: {type: object}}
                  findings:
                    type: array
                    items:
                      type: object
                      properties:
                        check: {type: string, enum: [reachability, clock, disk, files, version]}
                        peer: {$ref: "#/components/schemas/ID"}
                        text: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/meet:
    post:
      summary: Link to the member that listens at an address
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [address], properties: {address: {type: string, description: "HOST:PORT or a multiaddr"}}}
      responses:
        "200":
          description: The member that was met.
          content:
            application/json: {schema: {type: object, properties: {id: {$ref: "#/components/schemas/ID"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/replicas:
    get:
      summary: The number of copies of each key, and how far the arcs have followed a change
      responses:
        "200":
          description: Ask a member.
          content:
            application/json:
              schema:
                type: object
                properties:
                  replicas: {type: integer}
                  peers: {type: integer, description: The members that answered.}
                  arcs: {type: integer}
                  done: {type: integer, description: The arcs that have as many copies as they should.}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Change the number of copies of each key, for the whole ring
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [replicas], properties: {replicas: {type: integer, minimum: 1, maximum: 9}}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/leave:
    post:
      summary: Hand everything over, leave for good, and stop
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/coord/runs:
    post:
      summary: Run a coordination algorithm across the ring
      description: >-
        The fields are the flags of "peer coord run". The answer is one line of
        JSON, the report, perhaps after spaces that keep the connection alive.
        A run whose properties fail is still a 200, with "ok" false.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [algorithm]
              properties:
                algorithm: {type: string, example: bully}
                seed: {type: integer}
                topology: {type: string, enum: [ring, line, star, tree, grid, random, complete]}
                ids: {type: string}
                initiator: {type: string}
                synchronizer: {type: string, enum: [abd, alpha, beta, gamma]}
                delay_ns: {type: integer}
                crashes: {type: array, items: {type: string, example: highest@2}}
                traitors: {type: integer}
                lie: {type: string, enum: [contradict, split, erratic, silent]}
                drift: {type: number}
                naive: {type: boolean}
                trace: {type: boolean}
                timeout_ns: {type: integer}
      responses:
        "200":
          description: The report.
          content:
            application/x-ndjson:
              schema:
                type: object
                required: [ok, messages, rounds]
                properties:
                  ok: {type: boolean, description: The algorithm's properties held.}
                  messages: {type: object, additionalProperties: {type: integer}}
                  rounds: {type: integer}
                  leader: {$ref: "#/components/schemas/ID"}
        default: {$ref: "#/components/responses/Error"}
  /v1/cache/stats:
    get:
      summary: The web cache's figures, summed over the ring and for each peer
      responses:
        "200":
          description: The figures of the peers that answered.
          content:
            application/json:
              schema:
                allOf:
                  - {$ref: "#/components/schemas/CacheStats"}
                  - type: object
                    required: [peers, unreached]
                    properties:
                      peers: {type: array, items: {$ref: "#/components/schemas/CacheStats"}}
                      mirrors: {type: object, description: The figures of each mirror and of the proxy., additionalProperties: {type: object}}
                      unreached: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /v1/cache/purge:
    post:
      summary: Remove a URL, an image, a prefix or everything from every member and connected guest
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: Give one of the three.
              properties:
                url: {type: string}
                prefix: {type: string}
                all: {type: boolean}
      responses:
        "200":
          description: The purge is complete if "unreached" is empty.
          content:
            application/json:
              schema:
                type: object
                required: [copies, peers, unreached]
                properties:
                  copies: {type: integer}
                  guests: {type: integer}
                  peers: {type: integer}
                  unreached: {type: array, items: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /v1/cache/fetch:
    post:
      summary: Bring a URL or an image into the ring's cache
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CacheFiles"}
      responses:
        "200":
          description: It is held.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CacheFetched"}
        default: {$ref: "#/components/responses/Error"}
  /v1/cache/pin:
    post:
      summary: Fetch a URL or an image and keep it on two members, or keep all below a prefix
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CacheFiles"}
      responses:
        "200":
          description: It is pinned.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CacheFetched"}
        default: {$ref: "#/components/responses/Error"}
  /v1/cache/unpin:
    post:
      summary: Remove a pin
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CacheFiles"}
      responses:
        "200":
          description: It may be evicted again.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Error"}
  /v1/cache/pins:
    get:
      summary: List the pins
      responses:
        "200":
          description: A prefix ends in *.
          content:
            application/json:
              schema: {type: object, required: [pins], properties: {pins: {type: array, items: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/cache/files:
    get:
      summary: List what the ring's cache holds
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
      responses:
        "200":
          description: One line for each URL.
          content:
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/CacheFile"}
        default: {$ref: "#/components/responses/Error"}
  /v1/cache/log:
    get:
      summary: This peer's last requests to the cache
      parameters:
        - {name: follow, in: query, description: Go on with each new one., schema: {type: boolean}}
      responses:
        "200":
          description: One line for each request.
          content:
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/CacheRequest"}
        default: {$ref: "#/components/responses/Error"}
  /v1/mirrors:
    get:
      summary: List the ring's mirrors, without logins and CAs
      responses:
        "200":
          description: The address is where this peer serves them, if it does.
          content:
            application/json:
              schema: {type: object, required: [mirrors], properties: {address: {type: string}, mirrors: {type: array, items: {$ref: "#/components/schemas/Mirror"}}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Add a mirror for the whole ring; only a member may
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Mirror"}
      responses:
        "200":
          description: The mirror, as it is listed.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Mirror"}
        default: {$ref: "#/components/responses/Error"}
  /v1/mirrors/{name}:
    delete:
      summary: Remove a mirror; only a member may
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: It is gone.
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Error"}
  /v1/recover:
    get:
      summary: Plan the recovery of the arcs that have no live majority
      responses:
        "200": {$ref: "#/components/responses/Recovery"}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Carry out a plan, which may lose acknowledged writes
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/Recovery"}}
      responses:
        "200": {$ref: "#/components/responses/Recovery"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tokens:
    post:
      summary: Make a token for an application, which works on every member
      requestBody:
        content:
          application/json: {schema: {$ref: "#/components/schemas/Token"}}
      responses:
        "200":
          description: The secret, which cannot be had again.
          content:
            application/json: {schema: {type: object, required: [token], properties: {token: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      summary: List the applications' tokens
      responses:
        "200":
          description: The tokens without their secrets.
          content:
            application/json:
              schema:
                type: object
                required: [tokens]
                properties:
                  tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}
                  authority: {type: string, description: "The certificate that verifies every member, in PEM."}
        default: {$ref: "#/components/responses/Error"}
  /v1/tokens/{name}:
    delete:
      summary: End a token and its connections
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /v1/damaged:
    get:
      summary: List the keys whose large values have lost a chunk
      responses:
        "200":
          description: One line for each key.
          content:
            application/x-ndjson: {schema: {$ref: "#/components/schemas/Record"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/stranded:
    get:
      summary: Measure the chunks that are kept for keys that a recovery has lost
      responses:
        "200": {$ref: "#/components/responses/Stranded"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Remove those chunks, so that a lost peer can no longer bring their values back
      responses:
        "200": {$ref: "#/components/responses/Stranded"}
        default: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      summary: Succeeds while the process serves HTTP
      security: []
      responses:
        "200": {$ref: "#/components/responses/Done"}
  /readyz:
    get:
      summary: Succeeds while the peer serves requests
      security: []
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      summary: Metrics for Prometheus
      responses:
        "200":
          description: Prometheus's text format.
          content:
            text/plain: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /openapi.yaml:
    get:
      summary: This file
      security: []
      responses:
        "200":
          description: This file.
          content:
            application/yaml: {}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: >-
        The text of the file "token" in the peer's folder or, for keys, locks, leases and channels, an
        application's token. Either also works as the password of Basic authentication.
  parameters:
    key: {name: key, in: path, required: true, description: "1 to 4,096 bytes of any kind, percent-encoded.", schema: {type: string}}
    name: {name: name, in: path, required: true, description: "1 to 4,096 bytes of any kind, percent-encoded.", schema: {type: string}}
    prefix: {name: prefix, in: query, description: Only the names that start with these bytes., schema: {type: string}}
    stale: {name: stale, in: query, description: "Read any one replica, which may be behind.", schema: {type: boolean}}
    ifMatch: {name: If-Match, in: header, description: "Only if the key has this ETag or, with *, exists.", schema: {type: string}}
  headers:
    ETag: {description: "The version, in quotes.", required: true, schema: {type: string}}
  responses:
    Stranded:
      description: One line, with the chunks' size.
      content:
        application/x-ndjson:
          schema: {type: object, required: [bytes], properties: {bytes: {type: integer}}}
    Done:
      description: Done.
      content:
        application/json: {schema: {type: object}}
    Recovery:
      description: The arcs to revive, or those that were revived.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Recovery"}}
    Value:
      description: The stored bytes.
      headers:
        ETag: {$ref: "#/components/headers/ETag"}
        Kringle-Ttl: {description: "The time that the key has left, if it expires.", schema: {type: string}}
        Kringle-Expire-At: {description: "The time at which it does, in Unix milliseconds.", schema: {type: integer}}
        Kringle-Leased: {description: The key belongs to a lease., schema: {type: boolean}}
      content:
        application/octet-stream: {schema: {type: string, format: binary}}
    Status:
      description: One peer.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Status"}}
    Error:
      description: >-
        400 invalid, 401 unauthorized, 403 denied, 404 not_found, 409 not_number or overflow, 412 condition,
        413 too_large, 503 unavailable (not done), 504 unknown (a write may or may
        not take effect), 507 disk_full.
      content:
        application/json:
          schema:
            type: object
            required: [error, code]
            additionalProperties: false
            properties:
              error: {type: string, description: "The cause and the next step, for people."}
              code:
                type: string
                enum: [invalid, unauthorized, denied, not_found, no_route, bad_method, condition, too_large, internal, unavailable, unknown, disk_full, not_number, overflow]
  schemas:
    ID: {type: string, pattern: "^[0-9a-f]{32}$"}
    IDs: {type: array, items: {$ref: "#/components/schemas/ID"}}
    Number: {type: string, pattern: "^[0-9]+$", description: "64 bits, as a string because many JSON readers round."}
    Role: {type: string, enum: [member, guest, read-only, cache-only], default: member}
    Lock:
      type: object
      description: Bytes that are not UTF-8 come in name_base64, holder_base64 and note_base64.
      required: [held, waiters]
      properties:
        name: {type: string}
        held: {type: boolean}
        holder: {type: string}
        note: {type: string}
        ttl: {type: string, description: The time that the holder has left unless it renews.}
        token: {$ref: "#/components/schemas/Number"}
        waiters:
          type: array
          description: The queue, the next holder first.
          items: {type: object, properties: {holder: {type: string}, note: {type: string}, ttl: {type: string}}}
    Lease:
      type: object
      required: [length]
      additionalProperties: false
      properties:
        name: {type: string}
        name_base64: {type: string, format: byte}
        length: {type: string, description: What each renewal gives it.}
        ttl: {type: string, description: The time that it has left.}
    Mirror:
      type: object
      required: [name]
      properties:
        name: {type: string}
        url: {type: string, description: A well-known name needs none.}
        also: {type: array, items: {type: string}, description: The second hosts.}
        tool: {type: string}
        login: {type: string, writeOnly: true, description: The Authorization header that the upstream wants.}
        ca: {type: string, writeOnly: true, description: Certificates in PEM.}
        replace: {type: boolean, writeOnly: true}
        has_login: {type: boolean, readOnly: true}
        has_ca: {type: boolean, readOnly: true}
        max_age_ns: {type: integer}
        always_stand_in: {type: boolean}
        share_with_all: {type: boolean}
    CacheFiles:
      type: object
      description: Give one of the two. A fetch takes no prefix.
      properties:
        url: {type: string}
        prefix: {type: string}
    CacheFetched:
      type: object
      required: [url, files, bytes, downloaded]
      properties:
        url: {type: string}
        files: {type: integer}
        bytes: {type: integer}
        downloaded: {type: integer, description: The files that the ring did not hold yet.}
    CacheFile:
      type: object
      required: [url, status, size, checked, copies]
      properties:
        url: {type: string}
        status: {type: integer}
        size: {type: integer}
        checked: {type: string, format: date-time}
        copies: {type: integer}
        pinned: {type: boolean}
    CacheRequest:
      type: object
      required: [time, client, mirror, method, url, status, outcome, bytes, duration_ns]
      properties:
        time: {type: string, format: date-time}
        client: {type: string}
        mirror: {type: string}
        method: {type: string}
        url: {type: string}
        status: {type: integer}
        outcome: {type: string, enum: [hit, revalidated, stale, miss, bypass, error]}
        bytes: {type: integer}
        duration_ns: {type: integer}
        why: {type: string, description: Why it was not shared or failed.}
    CacheStats:
      type: object
      properties:
        id: {$ref: "#/components/schemas/ID"}
        memory_hits: {type: integer}
        disk_hits: {type: integer}
        peer_hits: {type: integer}
        misses: {type: integer}
        bypasses: {type: integer}
        errors: {type: integer}
        revalidated: {type: integer}
        stale: {type: integer}
        served_bytes: {type: integer}
        saved_bytes: {type: integer}
        origin_bytes: {type: integer}
        objects: {type: integer}
        stored_bytes: {type: integer}
        capacity: {type: integer}
    Token:
      type: object
      required: [name]
      additionalProperties: false
      properties:
        name: {type: string}
        prefix: {type: string, description: "It sees only the keys, locks and channels below this, and without it."}
        read_only: {type: boolean}
        key_ttl: {type: string, description: "The lifetime of the keys that it writes without one, such as 7d."}
        expires: {type: string, format: date-time}
    Outage:
      type: object
      required: [arc, missing]
      properties:
        arc: {type: string}
        missing: {$ref: "#/components/schemas/IDs"}
        lost: {type: boolean, description: Starting peers will not bring a majority back.}
        holder: {type: string, description: The peer with the best copy. Without one the arc's keys are lost.}
        torn:
          type: array
          description: Only from /v1/recover. The transactions that may keep only some writes, with the keys that are known.
          items:
            type: object
            required: [id, keys]
            properties:
              id: {type: string}
              keys: {type: array, items: {type: string}}
              keys_base64: {type: array, items: {type: string, format: byte}}
    Recovery:
      type: object
      required: [arcs]
      properties:
        arcs: {type: array, items: {$ref: "#/components/schemas/Outage"}}
    Record:
      type: object
      description: Bytes that are not UTF-8 come in the base64 fields.
      additionalProperties: false
      properties:
        event: {type: string, enum: [watching, present, put, removed, expired, gap, progress], description: Only in a watch.}
        token: {type: string, description: Only in a watch. It marks the place just after this event.}
        key: {type: string}
        key_base64: {type: string, format: byte}
        version: {$ref: "#/components/schemas/Number"}
        size: {type: integer}
        ttl: {type: string, example: 4m30s}
        value: {type: string, description: "Left out if it is over 1 MiB in a list, or over 64 KiB in a watch."}
        value_base64: {type: string, format: byte}
    Status:
      type: object
      required: [id, ring, role, ready, settled, leaf_set, api]
      properties:
        id: {$ref: "#/components/schemas/ID"}
        ring: {$ref: "#/components/schemas/ID"}
        role: {$ref: "#/components/schemas/Role"}
        name: {type: string}
        host: {type: string}
        zone: {type: string}
        ready: {type: boolean, description: It serves requests.}
        settled: {type: boolean, description: "Its arcs have all their replicas, up to date, on the right live peers."}
        leaf_set: {$ref: "#/components/schemas/IDs"}
        api: {type: string, description: "HOST:PORT"}
        services: {type: object, additionalProperties: {type: string}}
        addresses: {type: array, items: {type: string}}
        started: {type: string, format: date-time}
        replicas: {type: integer}
        ring_size: {type: integer}
        reach:
          type: object
          properties:
            way: {type: string, enum: [direct, punched, relayed, unreachable], description: The worst of its links.}
            relays: {$ref: "#/components/schemas/IDs"}
            punched: {$ref: "#/components/schemas/IDs"}
            relayed: {$ref: "#/components/schemas/IDs"}
            problem: {type: string}
        counts: {type: object, additionalProperties: {type: integer}}
        load: {type: object, additionalProperties: {type: integer}}
        unsettled: {type: string, description: Why it is not settled.}
        version: {type: string}
        feature_level: {type: integer, description: The highest that its release supports.}
        disk_room: {type: integer, description: The bytes that the store may still take.}
        disk_full: {type: boolean}
        losses: {type: array, items: {type: string}, description: What damage to its disk has cost its copies.}
        figures: {type: object, additionalProperties: {type: number}}
        table: {type: array, items: {type: object}}
        arcs: {type: array, items: {type: object}}
