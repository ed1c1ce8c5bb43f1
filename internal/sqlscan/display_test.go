package sqlscan_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/sqlpool/sqlpool/internal/sqlscan"
)

func TestOrdinarySQLIsDisplayedWhole(t *testing.T) {
	for _, query := range []string{
		"",
		"SELECT * FROM orders WHERE state = 'open' AND note = \"é\"",
		"UPDATE users SET password = ? WHERE id = ?",
		"UPDATE users SET password = $1,token=$2 WHERE id = $3",
	} {
		assert.Equal(t, query, sqlscan.ForDisplay(query))
	}
}

func TestDisplayEndsBeforeALiteralThatMayBeASecret(t *testing.T) {
	for query, want := range map[string]string{
		"CREATE USER ann IDENTIFIED BY 'hunter2'":                     "CREATE USER ann IDENTIFIED BY …",
		`set PassWord = "hunter2"`:                                    "set PassWord = …",
		"ALTER ROLE ann PASSWORD E'hunter2'":                          "ALTER ROLE ann PASSWORD E…",
		"ALTER ROLE ann PASSWORD $$hunter2$$":                         "ALTER ROLE ann PASSWORD …",
		"ALTER ROLE ann PASSWORD $é$hunter2$é$":                       "ALTER ROLE ann PASSWORD …",
		"CREATE USER ann IDENTIFIED WITH p AS 0x68756E":               "CREATE USER ann IDENTIFIED WITH p AS …",
		"CHANGE MASTER TO MASTER_HOST='h', MASTER_PASSWORD='hunter2'": "CHANGE MASTER TO MASTER_HOST=…",
		"SELECT AES_ENCRYPT(card, 'hunter2')":                         "SELECT AES_ENCRYPT(card, …",
		"CREATE SUBSCRIPTION s CONNECTION 'host=h'":                   "CREATE SUBSCRIPTION s CONNECTION …",
		"INSERT INTO feeds VALUES ('https://ann:hunter2@h')":          "INSERT INTO feeds VALUES (…",
		"PRAGMA key = 'hunter2'":                                      "PRAGMA key = …",
		"SELECT 'hunter2'" + strings.Repeat(" ", 1000) + "= password": "SELECT …",
	} {
		assert.Equal(t, want, sqlscan.ForDisplay(query))
	}
}

func TestDisplayIsShortAndValidText(t *testing.T) {
	assert.Equal(t, "SELECT '\uFFFD'", sqlscan.ForDisplay("SELECT '\xff'"))
	for pad := range 3 { // so that the cut falls on each byte of a character
		query := strings.Repeat(" ", pad) + strings.Repeat("€", 1<<20)
		shown, cut := strings.CutSuffix(sqlscan.ForDisplay(query), "…")
		assert.True(t, cut && utf8.ValidString(shown) && strings.HasPrefix(query, shown), shown)
		assert.InDelta(t, 499, len(shown), 1)
	}
}
