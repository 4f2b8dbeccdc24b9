{{- /* Fails on values of Kueue's chart that this chart would otherwise silently ignore. */ -}}
{{- $lacking := dict
  "enableKueueViz" "use berth dashboard, or set dashboard.enabled"
  "enableVisibilityAPF" "the API server's own flow schemas apply"
  "enableMutatingAdmissionPolicy" "Berth's webhooks do that work"
}}
{{- range $key, $instead := $lacking }}
  {{- if get $.Values $key }}
    {{- fail (printf "%s is true, but Berth's chart has no such part: %s. Remove the value." $key $instead) }}
  {{- end }}
{{- end }}
{{- range $key := list "nameOverride" "fullnameOverride" }}
  {{- $name := get $.Values $key | default "kueue" | toString }}
  {{- if ne $name "kueue" }}
    {{- fail (printf "%s is %q, but the names of Berth's objects always start with kueue. Remove the value." $key $name) }}
  {{- end }}
{{- end }}
{{- $policy := (.Values.mutatingWebhook).reinvocationPolicy | default "Never" }}
{{- if ne $policy "Never" }}
  {{- fail (printf "mutatingWebhook.reinvocationPolicy is %q, but Berth's chart has only Never. Remove the value." $policy) }}
{{- end }}
{{- $image := .Values.controllerManager.manager.image.repository }}
{{- if eq (base $image) "kueue" }}
  {{- fail (printf "controllerManager.manager.image.repository is %q, which is Kueue's. Set it, and the tag, to Berth's image." $image) }}
{{- end }}
{{- $tag := .Values.controllerManager.manager.image.tag }}
{{- if kindIs "float64" $tag }}
  {{- fail (printf "controllerManager.manager.image.tag was read as the number %v. Put it in quotes." $tag) }}
{{- end }}
{{- if and .Values.enablePrometheus (toJson .Values.metrics | contains "kueue-metrics-server-cert") }}
  {{- fail "metrics.serviceMonitor.tlsConfig names the Secret kueue-metrics-server-cert, but Berth has one certificate for all its servers. Name kueue-webhook-server-cert." }}
{{- end }}
