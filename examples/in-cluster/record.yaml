# What the namespace should hold. Put your own rendered manifests here; a ConfigMap takes up to 1 MiB, and no secrets.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data: {LOG_LEVEL: info}
