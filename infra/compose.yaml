# The whole stack on one host; see docs/deployment.md. In this folder:
#   ./make-secrets && docker compose up --build --detach
name: radiofix

x-service: &service
  restart: unless-stopped
  networks: [inside]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: json-file, options: {max-size: 10m, max-file: "3"}}

x-settings: &settings
  RADIOFIX_DATABASE_URL: postgresql://radiofix:${POSTGRES_PASSWORD:?run ./make-secrets}@postgres:5432/radiofix
  RADIOFIX_VALKEY_URL: redis://:${VALKEY_PASSWORD:?run ./make-secrets}@valkey:6379
  RADIOFIX_STORAGE_URL: s3://radiofix
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: radiofix
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?run ./make-secrets}
  AWS_EC2_METADATA_DISABLED: "true"
  RADIOFIX_PREFECT_URL: http://prefect:4200
  RADIOFIX_PASSWORD: ${RADIOFIX_PASSWORD:?run ./make-secrets}
  RADIOFIX_DASK: ${RADIOFIX_DASK:-}
  # The proxy speaks TLS, and these are the addresses that Pis and browsers are given.
  RADIOFIX_TLS: "false"
  RADIOFIX_URL: https://${PUBLIC_HOST:-localhost}:3000
  RADIOFIX_MLFLOW_LINK: https://${PUBLIC_HOST:-localhost}:5000
  RADIOFIX_PREFECT_LINK: https://${PUBLIC_HOST:-localhost}:4200
  FORWARDED_ALLOW_IPS: "*"  # or uvicorn doubts the proxy, and redirects to http

x-radiofix: &radiofix
  <<: *service
  image: localhost/radiofix  # built by `prepare`
  pull_policy: never
  init: true
  cap_drop: [ALL]
  environment: *settings
  depends_on: &prepared
    prepare: {condition: service_completed_successfully}

x-check: &check
  interval: 10s
  timeout: 5s
  start_period: 5m  # the first start makes three sets of tables

services:
  proxy:
    <<: *service
    image: docker.io/library/caddy:2.11.2-alpine
    networks: [inside, outside]
    ports:
      - ${LISTEN:-127.0.0.1}:3000:3000  # the API and the console
      - ${LISTEN_TOOLS:-127.0.0.1}:5000:5000  # MLflow
      - ${LISTEN_TOOLS:-127.0.0.1}:4200:4200  # Prefect
      - ${LISTEN_TOOLS:-127.0.0.1}:3001:3001  # Grafana
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - ${PROXY_TLS:-tls}:/tls:ro
    depends_on: *prepared
    healthcheck: {<<: *check, test: nc -z 127.0.0.1 3000}

  prepare:
    <<: *radiofix
    build: {context: .., dockerfile: infra/Containerfile}
    restart: "no"
    hostname: ${PUBLIC_HOST:-localhost}
    entrypoint: [python, /prepare.py]
    volumes:
      - ./prepare.py:/prepare.py:ro
      - tls:/var/lib/radiofix/tls
      - metrics-token:/var/lib/radiofix/metrics
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  api:
    <<: *radiofix
    command: [serve, --host=0.0.0.0]
    deploy:
      replicas: ${API_REPLICAS:-2}
    networks: [inside, outside]  # for webhooks and MQTT
    volumes:
      - tls:/var/lib/radiofix/tls:ro
    healthcheck:
      <<: *check
      test: python -c "import httpx; httpx.get('http://127.0.0.1:3000/readyz').raise_for_status()"

  worker:
    <<: *radiofix
    command: [worker]  # it has no port to check, and ends if its Prefect worker does
    deploy:
      replicas: ${WORKER_REPLICAS:-2}
    networks: [inside, outside]  # for webhooks
    depends_on:
      prefect: {condition: service_healthy}

  # Any other command:  docker compose run --rm cli site list
  cli:
    <<: *radiofix
    profiles: [cli]
    restart: "no"
    command: [--help]
    networks: [inside, outside]
    working_dir: /files
    volumes:
      - ./files:/files
      - tls:/var/lib/radiofix/tls
    depends_on:
      prefect: {condition: service_healthy}

  mlflow:
    <<: *radiofix
    command: [mlflow, --host=0.0.0.0]
    environment:
      <<: *settings
      # MLflow refuses other names, and its own page's requests under them.
      MLFLOW_SERVER_ALLOWED_HOSTS: ${PUBLIC_HOST:-localhost}:5000,localhost:5000,127.0.0.1:5000
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: https://${PUBLIC_HOST:-localhost}:5000
    healthcheck:
      <<: *check
      test: python -c "import httpx; httpx.get('http://127.0.0.1:5000/health').raise_for_status()"

  prefect:
    <<: *radiofix
    command: [prefect, --host=0.0.0.0]
    healthcheck:
      <<: *check
      test: python -c "import httpx; httpx.get('http://127.0.0.1:4200/api/ready').raise_for_status()"

  postgres:
    <<: *service
    image: docker.io/library/postgres:18.6-alpine
    command: [postgres, -c, max_connections=300]
    shm_size: 256m
    environment:
      POSTGRES_USER: radiofix
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./make-secrets}
    volumes:
      - postgres:/var/lib/postgresql
    # Over TCP, where the temporary server of the first start does not listen.
    healthcheck: {<<: *check, test: pg_isready -h 127.0.0.1 -U radiofix}

  valkey:
    <<: *service
    image: docker.io/valkey/valkey:9.1.0-alpine
    command: [valkey-server, --save, "", --requirepass, "${VALKEY_PASSWORD:?run ./make-secrets}"]
    environment:
      REDISCLI_AUTH: ${VALKEY_PASSWORD:?run ./make-secrets}
    healthcheck: {<<: *check, test: valkey-cli ping | grep -q PONG}

  s3:
    <<: *service
    image: docker.io/chrislusf/seaweedfs:4.18
    command:
      - server
      - -ip=127.0.0.1  # the master, the volumes and the filer ask for no keys
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=256
    environment:
      AWS_ACCESS_KEY_ID: radiofix
      AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?run ./make-secrets}
      WEED_JWT_FILER_SIGNING_KEY: ${S3_PASSWORD:?run ./make-secrets}
    volumes:
      - s3:/data
    healthcheck: {<<: *check, test: wget -q -O /dev/null http://127.0.0.1:8333/status}

  prometheus:
    <<: *service
    image: docker.io/prom/prometheus:v3.5.0
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics-token:/run/radiofix:ro
      - prometheus:/prometheus
    depends_on: *prepared
    healthcheck: {<<: *check, test: wget -q -O /dev/null http://127.0.0.1:9090/-/ready}

  grafana:
    <<: *service
    image: docker.io/grafana/grafana:12.3.3
    environment:
      GF_SERVER_HTTP_PORT: "3001"
      GF_SERVER_ROOT_URL: https://${PUBLIC_HOST:-localhost}:3001
      GF_SECURITY_ADMIN_USER: radiofix
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-secrets}
      GF_SECURITY_SECRET_KEY: ${GRAFANA_KEY:?run ./make-secrets}
      GF_SECURITY_COOKIE_SECURE: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/radiofix.json
      # Each of these calls another site, from the server or from the browser.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./monitoring/grafana-datasource.yml:/etc/grafana/provisioning/datasources/radiofix.yml:ro
      - ./monitoring/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/radiofix.yml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/radiofix.json:ro
      - grafana:/var/lib/grafana
    healthcheck: {<<: *check, test: wget -q -O /dev/null http://127.0.0.1:3001/api/health}

networks:
  inside: {internal: true}  # no way out
  outside:

volumes:
  postgres:
  s3:
  tls:
  metrics-token:
  prometheus:
  grafana:
