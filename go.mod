module github.com/sqlpool/sqlpool

go 1.26.0
