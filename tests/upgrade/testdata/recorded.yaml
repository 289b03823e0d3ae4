name: recorded
sweep: {every: 1s}
inboxes:
  in: {dir: in, ready: rename}
flows:
  groups:
    params: {fail: false, day: "${{ run.date }}"}
    stages:
      - {id: write, run: 'echo "{\"shops\": [1, 2]}" >"$SLUICE_OUTPUT"', cancel: "true"}
      - id: row
        inline: true
        stages:
          - {id: a, run: "true", cancel: "true"}
          - {id: b, run: "true", cancel: "true"}
      - {id: flaky, run: '[ "$SLUICE_ATTEMPT" = 2 ]', retry: {attempts: 2, backoff: 10ms}}
      - {id: recovered, run: exit 1, recover: "true"}
      - id: skipped
        if: "false"
        stages: [{id: never, run: exit 1}]
        on_skip: {run: "true"}
      - id: side_by_side
        limit: 2
        parallel:
          - {id: in_order, for_each: data.shops, run: "true", cancel: "true"}
          - {id: at_once, for_each: data.shops, limit: 2, run: "true", cancel: "true"}
          - {id: elsewhere, run: "true", task_queue: other, once: true}
      - {id: planned, use: planned}
      - {id: last, if: params.fail, run: exit 1, cancel: "true", cancel_if_failed: true}
    on_cancel: {run: "true"}

  waits:
    on: {file: "start_{n}.csv"}
    params: {n: null}
    stages:
      - {id: file, wait: {file: "part_*.csv", count: 2}}
      - {id: pause, wait: {for: 10ms}}
      - {id: optional, wait: {event: never, timeout: 100ms, on_timeout: continue}}
      - {id: checked, wait: {event: never, check: "true", stuck_after: 100ms}}
      - id: cascade
        wait:
          all:
            - {id: paid, event: paid, key: "${{ params.n }}"}
            - id: either
              any: [{id: soon, for: 10ms}, {id: lost, event: never}]
      - id: rows
        wait: {stream: row, until: "any(data.rows.events, .offset == 2)"}
        stages: [{id: load, run: "true"}]

  interrupted:
    stages:
      - id: race
        fail_fast: true
        parallel:
          - {id: slow, run: sleep 600, cancel: "true"}
          - {id: timed, run: sleep 600, timeout: 200ms}

  timed:
    timeout: 200ms
    stages: [{id: forever, wait: {event: never}}]

  held:
    stages:
      - {id: first, run: "true", cancel: "true"}
      - id: both
        parallel:
          - {id: forever, wait: {event: never}}
          - {id: hang, run: 'echo "$SLUICE_RUN" >>hanging; sleep 600', cancel: "true"}

  kept:
    strategy: ignore_on_error
    stages:
      - {id: first, run: "true", cancel: "true"}
      - {id: second, run: test -e mended}
    on_error: {run: "true"}

  stuck_undo:
    stages:
      - {id: first, run: "true", cancel: test -e mended}
      - {id: second, run: exit 1}
    on_cancel_error: {run: "true"}
