# `sqlc generate` (v1.31.1), run in this directory, writes the Go files beside each schema.
version: "2"
sql:
  - engine: mysql
    schema: mysql/schema.sql
    queries: mysql/queries.sql
    gen:
      go:
        package: mysqldb
        out: mysql
        emit_prepared_queries: true
        query_parameter_limit: 4
  - engine: postgresql
    schema: postgres/schema.sql
    queries: postgres/queries.sql
    gen:
      go:
        package: postgresdb
        out: postgres
        emit_prepared_queries: true
        query_parameter_limit: 4
  - engine: sqlite
    schema: sqlite/schema.sql
    queries: sqlite/queries.sql
    gen:
      go:
        package: sqlitedb
        out: sqlite
        emit_prepared_queries: true
        query_parameter_limit: 4
