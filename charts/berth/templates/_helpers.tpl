{{- /* Names and labels are Kueue's whatever the release is called, so that either chart upgrades the other. */ -}}
{{- define "berth.labels" -}}
app.kubernetes.io/name: kueue
control-plane: controller-manager
{{- end }}

{{- /* A Deployment's selector cannot change, so this must stay as Kueue's chart has it. */ -}}
{{- define "berth.podLabels" -}}
{{ include "berth.labels" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- /* An object's metadata. The argument is a list of the root context and the object's name. */ -}}
{{- define "berth.metadata" -}}
name: {{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "berth.labels" (first .) | nindent 2 }}
{{- end }}

{{- define "berth.image" -}}
{{- $image := .Values.controllerManager.manager.image }}
{{- printf "%s:%v" $image.repository ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{- define "berth.webhookAnnotations" -}}
{{- $source := printf "%s/kueue-serving-cert" .Release.Namespace }}
{{- .Values.enableCertManager | default false | ternary (dict "cert-manager.io/inject-ca-from" $source) dict | toJson }}
{{- end }}

{{- /* Deleting the CRDs would delete every queue and Workload. */ -}}
{{- define "berth.definitionAnnotations" -}}
{{- set (include "berth.webhookAnnotations" . | fromJson) "helm.sh/resource-policy" "keep" | toJson }}
{{- end }}

{{- define "berth.configuration" -}}
{{- $text := (.Values.managerConfig).controllerManagerConfigYaml }}
{{- if and $text .Values.enableCertManager }}
  {{- $given := fromYaml $text }}
  {{- with $given.Error }}
    {{- fail (printf "managerConfig.controllerManagerConfigYaml is not YAML: %s" .) }}
  {{- end }}
  {{- $text = set $given "internalCertManagement" (dict "enable" false) | toYaml }}
{{- end }}
{{- $text | default "" }}
{{- end }}
