package libraries_test

import (
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	gormmysql "gorm.io/driver/mysql"
	gormpostgres "gorm.io/driver/postgres"
	gormsqlite "gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/sqlpool/sqlpool"
)

type customer struct {
	ID        uint
	Name      string `gorm:"size:40;uniqueIndex"`
	Credit    int
	Purchases []purchase
	Tags      []tag `gorm:"many2many:customer_tags"`
	CreatedAt time.Time
	DeletedAt gorm.DeletedAt
}

type purchase struct {
	ID         uint
	CustomerID uint
	Item       string
}

type tag struct {
	ID    uint
	Label string
}

// taggedInColour is a later version of tag.
type taggedInColour struct {
	ID     uint
	Label  string
	Colour string `gorm:"size:10;default:red"`
}

func (taggedInColour) TableName() string { return "tags" }

var errChangedMind = errors.New("changed my mind")

func (r *run) openGORM(prepare bool) *gorm.DB {
	db := r.open("parseTime=true")
	dialector := map[sqlpool.Dialect]gorm.Dialector{
		sqlpool.DialectMySQL:    gormmysql.New(gormmysql.Config{Conn: db}),
		sqlpool.DialectPostgres: gormpostgres.New(gormpostgres.Config{Conn: db}),
		sqlpool.DialectSQLite:   gormsqlite.New(gormsqlite.Config{Conn: db}),
	}[r.dialect]
	orm := must(gorm.Open(dialector, &gorm.Config{PrepareStmt: prepare, Logger: logger.Discard}))(r)
	r.Same(db, must(orm.DB())(r))
	return orm.WithContext(r.ctx)
}

var gormBackends = []backend{mariadb, mysql9, pgxStd, modernc, mattn}

func TestGORM(t *testing.T) {
	for name, prepare := range map[string]bool{"default": false, "PrepareStmt": true} {
		t.Run(name, func(t *testing.T) {
			compare(t, gormBackends, func(r *run) {
				orm := r.openGORM(prepare)
				r.gormMigrations(orm)
				r.gormAssociations(orm)
				r.gormTransactions(orm)
				r.gormUnderLoad(orm)
			})
		})
	}
}

// Set-up code written for database/sql sizes the DB that GORM returns.
func TestGORMSetters(t *testing.T) {
	compare(t, gormBackends, func(r *run) {
		r.warnings.allow("was called on the DB")
		orm := r.openGORM(true)
		db := must(orm.DB())(r)
		db.SetMaxOpenConns(3)
		db.SetMaxIdleConns(2)
		db.SetConnMaxLifetime(time.Hour)
		db.SetConnMaxIdleTime(time.Minute)
		r.NoError(orm.AutoMigrate(&customer{}))
		r.gormUnderLoad(orm)
		r.expect(3, db.Stats().MaxOpenConnections)
		r.expect(0, db.Stats().InUse)
		r.NoError(db.Close())
		r.expectError(orm.First(&customer{}).Error)
	})
}

func (r *run) gormMigrations(orm *gorm.DB) {
	for range 2 { // the second finds nothing to do
		r.NoError(orm.AutoMigrate(&customer{}, &purchase{}, &tag{}))
	}
	r.NoError(orm.AutoMigrate(&taggedInColour{}))
	r.expect(true, orm.Migrator().HasColumn(&taggedInColour{}, "colour"))
	r.expect(true, orm.Migrator().HasIndex(&customer{}, "Name"))
	for _, column := range must(orm.Migrator().ColumnTypes(&customer{}))(r) {
		length, _ := column.Length()
		nullable, _ := column.Nullable()
		r.note([]any{column.Name(), column.DatabaseTypeName(), column.ScanType(), length, nullable})
	}

	// On MySQL, DropTable turns foreign key checks off and on again, on a connection that it holds.
	type scratch struct{ ID uint }
	r.NoError(orm.AutoMigrate(&scratch{}))
	r.NoError(orm.Migrator().DropTable(&scratch{}))
	r.expect(false, orm.Migrator().HasTable(&scratch{}))
}

func (r *run) gormAssociations(orm *gorm.DB) {
	ada := customer{Name: "ada", Purchases: []purchase{{Item: "ink"}, {Item: "pen"}}, Tags: []tag{{Label: "new"}}}
	r.NoError(orm.Create(&ada).Error)
	r.expect([]uint{1, 1, 2}, []uint{ada.ID, ada.Purchases[0].ID, ada.Purchases[1].ID})
	r.NoError(orm.Model(&ada).Association("Tags").Append(&tag{Label: "loyal"}))
	r.NoError(orm.Model(&ada).Association("Tags").Delete(&ada.Tags[0]))

	var found customer
	r.NoError(orm.Preload(clause.Associations).First(&found, "name = ?", "ada").Error)
	r.expect([]purchase{{1, 1, "ink"}, {2, 1, "pen"}}, found.Purchases)
	r.expect([]tag{{2, "loyal"}}, found.Tags)
	r.WithinDuration(ada.CreatedAt, found.CreatedAt, time.Second)

	r.expectError(orm.Create(&customer{Name: "ada"}).Error)
	upsert := clause.OnConflict{Columns: []clause.Column{{Name: "name"}}, DoUpdates: clause.AssignmentColumns([]string{"credit"})}
	r.NoError(orm.Clauses(upsert).Create(&customer{Name: "ada", Credit: 7}).Error)
	r.expect(int64(1), orm.Delete(&ada).RowsAffected)
	r.ErrorIs(orm.First(&customer{}, ada.ID).Error, gorm.ErrRecordNotFound)
	r.NoError(orm.Unscoped().First(&found, ada.ID).Error)
	r.expect(7, found.Credit)
}

func (r *run) gormTransactions(orm *gorm.DB) {
	create := func(name string, then error) func(*gorm.DB) error {
		return func(tx *gorm.DB) error { return errors.Join(tx.Create(&customer{Name: name}).Error, then) }
	}
	r.NoError(orm.Transaction(func(tx *gorm.DB) error {
		r.NoError(create("outer", nil)(tx))
		r.ErrorIs(tx.Transaction(create("inner, undone", errChangedMind)), errChangedMind)
		return tx.Transaction(func(tx *gorm.DB) error { return tx.Transaction(create("innermost", nil)) })
	}, &sql.TxOptions{Isolation: sql.LevelSerializable}))
	r.ErrorIs(orm.Transaction(create("undone", errChangedMind)), errChangedMind)
	r.Panics(func() {
		_ = orm.Transaction(func(tx *gorm.DB) error { panic(create("panicked", nil)(tx)) })
	})
	r.NoError(orm.Connection(func(conn *gorm.DB) error { return conn.Transaction(create("pinned", nil)) }))

	var names []string
	r.NoError(orm.Model(&customer{}).Order("name").Pluck("name", &names).Error)
	r.expect([]string{"innermost", "outer", "pinned"}, names)
}

func (r *run) gormUnderLoad(orm *gorm.DB) {
	const workers, rounds = 6, 5
	shared := customer{Name: "shared"}
	r.NoError(orm.Create(&shared).Error)
	addCredit := func() error {
		return errors.Join(
			orm.Model(&customer{ID: shared.ID}).Update("credit", gorm.Expr("credit + ?", 1)).Error,
			orm.First(&customer{}, shared.ID).Error)
	}
	// With PrepareStmt and a limit, GORM can deadlock on statements that it has yet to prepare, on any DB.
	r.NoError(addCredit())
	r.together(workers, func(int) (err error) {
		for range rounds {
			err = errors.Join(err, addCredit())
		}
		return err
	})
	r.NoError(orm.First(&shared).Error)
	r.expect(1+workers*rounds, shared.Credit)
}

func TestLeakAfterNamesTheLineAboveGORM(t *testing.T) {
	for name, prepare := range map[string]bool{"default": false, "PrepareStmt": true} {
		t.Run(name, func(t *testing.T) {
			onPool(t, []backend{mattn}, func(r *run) {
				r.cfg.LeakAfter = 20 * time.Millisecond
				orm := r.openGORM(prepare)
				r.NoError(orm.AutoMigrate(&tag{}))
				r.warnings.allow("LeakAfter") // on a busy machine, honest calls are that slow too

				_, file, line, _ := runtime.Caller(0)
				tx := orm.Begin()
				rows, err := orm.Model(&tag{}).Where("id > ?", 0).Rows()
				r.NoError(err)
				defer tx.Rollback()
				defer rows.Close()
				for _, leaked := range []int{line + 1, line + 2} {
					site := fmt.Sprintf("%s:%d", file, leaked)
					r.Eventually(func() bool { return len(r.warnings.allow(site)) == 1 }, patience, time.Millisecond, site)
				}
			})
		})
	}
}
