# shoal.yaml is the chart with its default values. It has neither the namespace nor the CRDs, so
# that deleting it leaves them and your objects alone.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - shoal.yaml
images:
  # Set newName to the image that you pushed.
  - {name: shoal, newName: shoal}
replacements:
  - source: {kind: StatefulSet, fieldPath: "spec.template.spec.containers.[name=shoal].image"}
    targets:
      - select: {kind: StatefulSet}
        fieldPaths: ["spec.template.spec.containers.[name=shoal].env.[name=AGENT_IMAGE].value"]
