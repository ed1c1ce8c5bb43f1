-- name: CreateAuthor :execlastid
INSERT INTO authors (name, bio) VALUES (?, ?);

-- name: GetAuthor :one
SELECT * FROM authors WHERE id = ?;

-- name: ListAuthors :many
SELECT * FROM authors ORDER BY name;

-- name: NamesOf :many
SELECT name FROM authors WHERE id IN (sqlc.slice('ids')) ORDER BY name;

-- name: AddBooks :execrows
UPDATE authors SET books = books + ? WHERE id = ?;

-- name: DeleteAuthor :exec
DELETE FROM authors WHERE id = ?;
