groups:
  - name: polaract
    rules:
      - alert: PolaractDown
        expr: up{job="polaract"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "polaract doesn't answer"}
      - alert: CameraOffline
        expr: polaract_camera_state{state="offline"} == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.camera }} is offline"}
      - alert: ResultsStale
        expr: polaract_camera_fresh == 0 unless ignoring (state) polaract_camera_state{state="offline"} == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.camera }} gives no predictions"}
      - alert: FramesLost
        expr: sum without (cause) (rate(polaract_frames_lost_total[5m])) > 0.02 * rate(polaract_frames_total[5m])
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.camera }} loses more than 2% of its frames"}
      - alert: WindowsSkipped
        expr: rate(polaract_windows_skipped_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The model can't keep up with {{ $labels.camera }}"}
      - alert: PixelsSaturated
        expr: polaract_camera_saturated_ratio > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.camera }} is overexposed, which falsifies polarization"}
      - alert: EventsUndelivered
        expr: min_over_time(polaract_delivery_backlog[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Events wait for {{ $labels.receiver }}"}
      - alert: BundleRefused
        expr: polaract_bundles_refused > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "A bundle can't be loaded; see /v1/models"}
      - alert: DiskNearlyFull
        expr: polaract_disk_free_bytes < 2e9
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The data folder's disk has less than 2 GB free"}
