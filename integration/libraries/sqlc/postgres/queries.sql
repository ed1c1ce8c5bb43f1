-- name: CreateAuthor :one
INSERT INTO authors (name, bio) VALUES ($1, $2) RETURNING id;

-- name: GetAuthor :one
SELECT * FROM authors WHERE id = $1;

-- name: ListAuthors :many
SELECT * FROM authors ORDER BY name;

-- name: NamesOf :many
SELECT name FROM authors WHERE id = ANY(sqlc.arg(ids)::bigint[]) ORDER BY name;

-- name: AddBooks :execrows
UPDATE authors SET books = books + $1 WHERE id = $2;

-- name: DeleteAuthor :exec
DELETE FROM authors WHERE id = $1;
