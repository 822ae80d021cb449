{{- if .Values.controllers.networks }}
{{- $part := list . "networks" }}
{{ include "shoal.partAccount" $part }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "shoal.name" . }}-networks
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [k8s.cni.cncf.io]
    resources: [network-attachment-definitions]
    verbs: [list, watch]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "shoal.partMetadata" $part | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "shoal.partSelector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "shoal.partSelector" $part | nindent 8 }}
    spec:
      serviceAccountName: {{ include "shoal.name" . }}-networks
      enableServiceLinks: false
      nodeSelector: {{ toJson .Values.networks.nodeSelector }}
      tolerations:
        - operator: Exists
      {{- with .Values.imagePullSecret }}
      imagePullSecrets:
        - name: {{ . | quote }}
      {{- end }}
      securityContext:
        # Both sockets are root's.
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: networks
          image: {{ include "shoal.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --controllers=networks
            - --listen=:8080
            - {{ printf "--cri-socket=/host/cri/%s" (base .Values.networks.criSocket) | quote }}
            - {{ printf "--multus-socket=/host/multus/%s" (base .Values.networks.multusSocket) | quote }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: 8080}
          resources: {{ toJson .Values.networks.resources }}
          # Directories, since a daemon that restarts makes its socket anew.
          volumeMounts:
            - {name: cri, mountPath: /host/cri, readOnly: true, mountPropagation: HostToContainer}
            - {name: multus, mountPath: /host/multus, readOnly: true}
          {{- include "shoal.container" "metrics" | nindent 10 }}
      volumes:
        - {name: cri, hostPath: {path: {{ dir .Values.networks.criSocket | quote }}, type: Directory}}
        - {name: multus, hostPath: {path: {{ dir .Values.networks.multusSocket | quote }}, type: DirectoryOrCreate}}
{{- end }}
