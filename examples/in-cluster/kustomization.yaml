apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, daemon.yaml]
images:
  - {name: driftline, newName: registry.example.com/driftline, newTag: "0.1.0"}
# Its name stays the same, so a new record reaches the running pod, and counts as pending until it is applied.
configMapGenerator:
  - name: driftline
    namespace: driftline
    files: [driftline.toml, record.yaml]
    options: {disableNameSuffixHash: true}
