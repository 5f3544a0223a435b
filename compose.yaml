# Reads .env, which needs POSTGRES_PASSWORD and QUORUM_MASTER_KEY. See docs/deployment.md.
services:
  quorum:
    build: .
    restart: unless-stopped
    env_file: .env
    environment:
      QUORUM_DATABASE_URL: postgresql://quorum@database/quorum
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
      QUORUM_MASTER_KEY: ${QUORUM_MASTER_KEY:?Set it in .env}
    ports:
      - "127.0.0.1:8780:8780"
      - "127.0.0.1:8781:8781"
    volumes:
      - cache:/var/lib/quorum
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 15s
    depends_on: [database]

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: quorum
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - database:/var/lib/postgresql/data

volumes:
  cache:
  database:
