{{/* A pod's name adds up to 11 characters to a StatefulSet's, and must fit a label. */}}
{{- define "shoal.name" -}}
{{- ternary .Release.Name (printf "%s-shoal" .Release.Name) (contains "shoal" .Release.Name) | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "shoal.selector" -}}
app.kubernetes.io/name: shoal
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "shoal.labels" -}}
{{ include "shoal.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "shoal.metadata" -}}
name: {{ include "shoal.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "shoal.labels" . | nindent 2 }}
{{- end -}}

{{- define "shoal.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{- define "shoal.controllers" -}}
{{- $on := list -}}
{{- range $name, $enabled := .Values.controllers -}}
{{- if $enabled }}{{ $on = append $on $name }}{{ end -}}
{{- end -}}
{{- required "turn on at least one of controllers" (join "," $on) -}}
{{- end -}}
