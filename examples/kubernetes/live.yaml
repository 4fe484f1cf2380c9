# In the shape of `kubectl get deployments --namespace web -o yaml`.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: api
      namespace: web
      generation: 4
      resourceVersion: "8121"
    spec:
      replicas: 5
      revisionHistoryLimit: 10
      selector:
        matchLabels: {app: api}
      template:
        metadata:
          labels: {app: api}
        spec:
          containers:
            - name: api
              image: api:1.4
              env:
                - {name: DEBUG, value: "1"}
              resources:
                limits: {memory: 2048Mi}
    status:
      replicas: 5
