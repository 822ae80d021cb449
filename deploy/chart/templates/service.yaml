{{- if include "shoal.controllers" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "shoal.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "shoal.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- end }}
