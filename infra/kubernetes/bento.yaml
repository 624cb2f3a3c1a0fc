# One site's Bento; see docs/deployment.md. It needs the secret radiofix-bento, and your image below.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: radiofix-bento
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: radiofix-bento}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # a service named radiofix would set RADIOFIX_PORT
      securityContext:
        runAsNonRoot: true
        runAsUser: 1034  # BentoML's
        runAsGroup: 1034
        fsGroup: 1034
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: api
          image: registry.example.com/radiofix-office:1
          ports:
            - {name: http, containerPort: 3000}
          env:
            - {name: RADIOFIX_HOST, value: 0.0.0.0}
            - {name: RADIOFIX_HOME, value: /tmp/radiofix}
            - {name: BENTOML_HOME, value: /run/bentoml}
            - {name: BENTOML_DO_NOT_TRACK, value: "true"}
            - name: RADIOFIX_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: radiofix-bento, key: admin-token}
            # Without it each pod would keep scans and tokens of its own, and lose them with the pod.
            - name: RADIOFIX_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: radiofix-bento, key: database-url}
            - name: RADIOFIX_VALKEY_URL
              valueFrom:
                secretKeyRef: {name: radiofix-bento, key: valkey-url, optional: true}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1536Mi}  # request bodies may take 500 MB once decoded
          # None of these asks PostgreSQL, so its outage restarts no pod.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:  # requests still come until every node has dropped this pod
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: metrics, mountPath: /run/bentoml}
      volumes:
        - name: scratch
          emptyDir: {sizeLimit: 1Gi}
        - name: metrics  # mapped files, which kill a worker on a full disk
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: radiofix-bento
spec:
  selector: {app.kubernetes.io/name: radiofix-bento}
  ports:
    - {name: http, port: 3000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: radiofix-bento
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: radiofix-bento}
