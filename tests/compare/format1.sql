-- A store written by klrisk 0.1.0. Every later release must open it, so never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE cells (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE);
INSERT INTO "cells" VALUES(1,'bd453a577da789f042fe34a84654ca30');
INSERT INTO "cells" VALUES(2,'cf5a8f5c7985351b1bf0753cc358406f');
INSERT INTO "cells" VALUES(3,'d63a47f0b91c0dd12babf85ea3edfca2');
INSERT INTO "cells" VALUES(4,'6cd449cba5ae347ae9b77abdc4e9ff3c');
INSERT INTO "cells" VALUES(5,'c2ee82a509f0b8c8a1e5fef4dd8852af');
INSERT INTO "cells" VALUES(6,'cb94032341cf81e50484e753b381b6ea');
INSERT INTO "cells" VALUES(7,'6d73fc35402704e203f0c3eb794da6a3');
INSERT INTO "cells" VALUES(8,'8a6732aa1f4a8b1418da96310300b999');
CREATE TABLE heldout (
    cell INTEGER NOT NULL REFERENCES cells, replicate INTEGER NOT NULL,
    row BLOB NOT NULL, loss BLOB NOT NULL, stated BLOB NOT NULL, observed BLOB NOT NULL,
    PRIMARY KEY (cell, replicate)
);
INSERT INTO "heldout" VALUES(7,0,X'060000000A0000000C0000000D000000',X'6EB220BC3841F23F9DAD3946CE3FF73FC72808D76FDEF23F6977597BCDFDF53F',X'7B1BD01A0D52DA3FA681EC79B96AE93F3431C3895A16D73F36B4AEBC8134CE3F',X'000000000000F87F000000000000F87F000000000000F87F000000000000F87F');
INSERT INTO "heldout" VALUES(8,0,X'060000000A0000000C0000000D000000',X'E04EECE478B9F43F842B49A400C8F63FD9F604033E82FB3F05FB6CF96112F53F',X'71E4B0207F93DB3FD02A041A2205EA3F6E6AE892623EDA3F2430243136C2C93F',X'000000000000F87F000000000000F87F000000000000F87F000000000000F87F');
INSERT INTO "heldout" VALUES(8,1,X'0400000007000000090000000B000000',X'B86D7D3A1041F33FB34A78C5BA3D014057C0A33CC0CCF33F8C54F790710BEF3F',X'04D4D4ECEC2EE93FF26D5475E5FAED3F88F358BCCE46E83F25BB9E0E5E66E53F',X'000000000000F87F000000000000F87F000000000000F87F000000000000F87F');
INSERT INTO "heldout" VALUES(7,1,X'0400000007000000090000000B000000',X'FB1FF71A9F9BF33F1C846E5AF8B50140A06EC6A1AE7AF33F118D9F7FF056F03F',X'FC1F3295DCD4E83FBD5B7F8FE73CEE3F2070354A98BAE83FE78DDC9E9D13E53F',X'000000000000F87F000000000000F87F000000000000F87F000000000000F87F');
CREATE TABLE machines (
    id INTEGER PRIMARY KEY, processor TEXT NOT NULL, device TEXT NOT NULL, UNIQUE (processor, device)
);
INSERT INTO "machines" VALUES(1,'x86_64','cpu');
CREATE TABLE plan (
    run INTEGER NOT NULL REFERENCES runs, position INTEGER NOT NULL, cell INTEGER NOT NULL REFERENCES cells,
    replicates INTEGER NOT NULL, facts TEXT NOT NULL, PRIMARY KEY (run, position)
);
INSERT INTO "plan" VALUES(1,0,1,3,'{"scenario": "linear (d=2)", "scenario_group": "linear", "scenario_sweep": {"d": 2}, "method": "mle", "method_group": "mle", "method_sweep": {}, "method_name": "mle", "n": 8, "d": 2, "model": "gaussian", "well_specified": true, "told_b": false, "learns_noise": false, "mean_status": "finite", "bound": null, "queries": 5}');
INSERT INTO "plan" VALUES(1,1,2,3,'{"scenario": "linear (d=2)", "scenario_group": "linear", "scenario_sweep": {"d": 2}, "method": "smp", "method_group": "smp", "method_sweep": {}, "method_name": "smp", "n": 8, "d": 2, "model": "gaussian", "well_specified": true, "told_b": false, "learns_noise": false, "mean_status": "finite", "bound": 0.2857142857142858, "queries": 5}');
INSERT INTO "plan" VALUES(1,2,3,3,'{"scenario": "linear (d=3)", "scenario_group": "linear", "scenario_sweep": {"d": 3}, "method": "mle", "method_group": "mle", "method_sweep": {}, "method_name": "mle", "n": 8, "d": 3, "model": "gaussian", "well_specified": true, "told_b": false, "learns_noise": false, "mean_status": "finite", "bound": null, "queries": 5}');
INSERT INTO "plan" VALUES(1,3,4,3,'{"scenario": "linear (d=3)", "scenario_group": "linear", "scenario_sweep": {"d": 3}, "method": "smp", "method_group": "smp", "method_sweep": {}, "method_name": "smp", "n": 8, "d": 3, "model": "gaussian", "well_specified": true, "told_b": false, "learns_noise": false, "mean_status": "finite", "bound": 0.4660865912610618, "queries": 5}');
INSERT INTO "plan" VALUES(1,4,5,3,'{"scenario": "logistic", "scenario_group": "logistic", "scenario_sweep": {}, "method": "mle", "method_group": "mle", "method_sweep": {}, "method_name": "mle", "n": 8, "d": 3, "model": "logistic", "well_specified": true, "told_b": false, "learns_noise": false, "mean_status": "undefined", "bound": null, "queries": 5}');
INSERT INTO "plan" VALUES(1,5,6,3,'{"scenario": "logistic", "scenario_group": "logistic", "scenario_sweep": {}, "method": "smp", "method_group": "smp", "method_sweep": {}, "method_name": "smp", "n": 8, "d": 3, "model": "logistic", "well_specified": true, "told_b": false, "learns_noise": false, "mean_status": "finite", "bound": 2.624999999999999, "queries": 5}');
INSERT INTO "plan" VALUES(2,0,7,2,'{"scenario": "table", "scenario_group": "table", "scenario_sweep": {}, "method": "ridge-auto", "method_group": "ridge-auto", "method_sweep": {}, "method_name": "ridge-auto", "n": 10, "d": 1, "model": "gaussian", "well_specified": null, "told_b": false, "learns_noise": true, "mean_status": "finite", "bound": null, "queries": 5}');
INSERT INTO "plan" VALUES(2,1,8,2,'{"scenario": "table", "scenario_group": "table", "scenario_sweep": {}, "method": "smp-auto", "method_group": "smp-auto", "method_sweep": {}, "method_name": "smp-auto", "n": 10, "d": 1, "model": "gaussian", "well_specified": null, "told_b": false, "learns_noise": true, "mean_status": "finite", "bound": null, "queries": 5}');
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, started TEXT NOT NULL, kind TEXT NOT NULL,
    study TEXT NOT NULL, versions TEXT NOT NULL, notes TEXT NOT NULL
);
INSERT INTO "runs" VALUES(1,'2027-01-02T20:15:22+00:00','simulation','{"seed": 0, "replicates": 3, "queries": 5, "sizes": [8], "scenario": [{"name": "linear", "d": {"sweep": [2, 3]}}, {"name": "logistic", "d": 3}], "method": [{"name": "mle"}, {"name": "smp"}]}','{"python": "3.11.7", "klrisk": "0.1.0", "numpy": "2.4.6", "scipy": "1.17.1", "scikit-learn": "1.9.1", "pandas": "3.1.2", "jax": "0.10.2", "numpyro": "0.22.0"}','[]');
INSERT INTO "runs" VALUES(2,'2027-01-02T20:15:23+00:00','table','{"seed": 0, "replicates": 2, "queries": 5, "sizes": [10], "scenario": [{"name": "table"}], "method": [{"name": "ridge-auto"}, {"name": "smp-auto"}]}','{"python": "3.11.7", "klrisk": "0.1.0", "numpy": "2.4.6", "scipy": "1.17.1", "scikit-learn": "1.9.1", "pandas": "3.1.2", "jax": "0.10.2", "numpyro": "0.22.0"}','["Target ''y'': a number from -3.06853 to 2.31354, so this is a regression.", "Rows: all 14 are used.", "Numbers: ''x''."]');
CREATE TABLE trials (
    cell INTEGER NOT NULL REFERENCES cells, replicate INTEGER NOT NULL,
    failed INTEGER NOT NULL, transient INTEGER NOT NULL, flagged INTEGER NOT NULL, reason TEXT NOT NULL,
    log_loss REAL, excess_risk REAL, kl_to_truth REAL, mc_excess REAL, lam REAL, tau REAL,
    compile_seconds REAL, fit_seconds REAL, predict_seconds REAL,
    machine INTEGER NOT NULL REFERENCES machines, PRIMARY KEY (cell, replicate)
) WITHOUT ROWID;
INSERT INTO "trials" VALUES(1,0,0,0,0,'',1.55423093316905869265e+00,1.35292399964385967603e-01,1.35292399964385967603e-01,NULL,NULL,NULL,0.0,4.57465999716077931225e-04,8.19840001895499881356e-05,1);
INSERT INTO "trials" VALUES(1,1,0,0,0,'',1.43308840395045167248e+00,1.4149870745779091416e-02,1.4149870745779091416e-02,NULL,NULL,NULL,0.0,4.16740000218851491808e-04,8.95879998097370844334e-05,1);
INSERT INTO "trials" VALUES(1,2,0,0,0,'',1.52564660592222267609e+00,1.06708072717550228603e-01,1.06708072717550228603e-01,NULL,NULL,NULL,0.0,4.26157999754650518298e-04,7.26360003682202659547e-05,1);
INSERT INTO "trials" VALUES(2,0,0,0,0,'',1.68775887754820330677e+00,2.68820344343530581721e-01,2.68820344343530581721e-01,NULL,0.0,NULL,0.0,4.28491000093345064669e-04,1.82132000190904363989e-04,1);
INSERT INTO "trials" VALUES(2,1,0,0,0,'',1.51581869074569541844e+00,0.0968801575410228,0.0968801575410228,NULL,0.0,NULL,0.0,4.06591000228218035772e-04,1.77912999788532033562e-04,1);
INSERT INTO "trials" VALUES(2,2,0,0,0,'',1.55031095181105293967e+00,1.31372418606380297889e-01,1.31372418606380297889e-01,NULL,0.0,NULL,0.0,3.65853999937826301902e-04,1.66663000072730937972e-04,1);
INSERT INTO "trials" VALUES(3,0,0,0,0,'',1.96792767125582113152e+00,5.48989138051148461983e-01,5.48989138051148461983e-01,NULL,NULL,NULL,0.0,4.22029999754158779978e-04,7.98089999989315401762e-05,1);
INSERT INTO "trials" VALUES(3,1,0,0,0,'',1.42677475490293592663e+00,7.83622169826330219888e-03,7.83622169826330219888e-03,NULL,NULL,NULL,0.0,4.16841000060230726376e-04,8.43269999677431769669e-05,1);
INSERT INTO "trials" VALUES(3,2,0,0,0,'',1.59906996036191850762e+00,1.80131427157245893599e-01,1.80131427157245893599e-01,NULL,NULL,NULL,0.0,4.2495599973335629329e-04,7.31670002096507232636e-05,1);
INSERT INTO "trials" VALUES(4,0,0,0,0,'',1.74463902404669024548e+00,3.25700490842017686965e-01,3.25700490842017686965e-01,NULL,0.0,NULL,0.0,4.21748999997362261638e-04,1.74046000211092177778e-04,1);
INSERT INTO "trials" VALUES(4,1,0,0,0,'',1.6393248092310253039e+00,2.2038627602635263436e-01,2.2038627602635263436e-01,NULL,0.0,NULL,0.0,4.02724000196030829101e-04,1.68685000062396284192e-04,1);
INSERT INTO "trials" VALUES(4,2,0,0,0,'',1.6799445548001,2.610060215954271845e-01,2.610060215954271845e-01,NULL,0.0,NULL,0.0,3.57920000169542618095e-04,1.62112999987584771588e-04,1);
INSERT INTO "trials" VALUES(5,0,1,0,0,'The maximum likelihood estimate does not exist: the classes are separated, wholly or in part. Use a penalty.',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1);
INSERT INTO "trials" VALUES(5,1,0,0,0,'',6.02397456437299916309e-01,1.73522894502865177024e-01,1.73522894502865232535e-01,NULL,NULL,NULL,0.0,9.58134000029531307518e-04,1.04925999949045944958e-04,1);
INSERT INTO "trials" VALUES(5,2,1,0,0,'The maximum likelihood estimate does not exist: the classes are separated, wholly or in part. Use a penalty.',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1);
INSERT INTO "trials" VALUES(6,0,0,0,0,'',6.01396770381354750512e-01,1.75027505097803237621e-01,1.75027505097803237621e-01,NULL,3.33333333333333259318e-01,NULL,0.0,5.92800000049464870244e-04,8.30343999950855504721e-04,1);
INSERT INTO "trials" VALUES(6,1,0,0,0,'',6.28015877079250106618e-01,1.9914131514481550611e-01,1.99141315144815533866e-01,NULL,3.33333333333333259318e-01,NULL,0.0,7.72937000419915420934e-04,9.95242999579204479232e-04,1);
INSERT INTO "trials" VALUES(6,2,0,0,0,'',6.29838235267703883124e-01,1.97687627707286650569e-01,1.97687627707286650569e-01,NULL,3.33333333333333259318e-01,NULL,0.0,7.15598999704525340348e-04,4.98657400021329522132e-03,1);
INSERT INTO "trials" VALUES(7,0,0,0,0,'',1.28694256090966852035e+00,NULL,NULL,NULL,3.8550590628779995983e-02,NULL,0.0,4.71451500015973579138e-03,8.71629999892320483922e-05,1);
INSERT INTO "trials" VALUES(7,1,0,0,0,'',1.41950582082114196147e+00,NULL,NULL,NULL,2.65474678695706844955e-02,NULL,0.0,6.65055000354186631739e-04,7.34469999770226422697e-05,1);
INSERT INTO "trials" VALUES(8,0,0,0,0,'',1.43884885837696074872e+00,NULL,NULL,NULL,6.35466438977228265105e-02,NULL,0.0,6.90262000262009678408e-04,1.91758999790181405842e-04,1);
INSERT INTO "trials" VALUES(8,1,0,0,0,'',1.39154023914826607821e+00,NULL,NULL,NULL,3.66257118002385612109e-02,NULL,0.0,7.49152000025787856429e-04,0.000198060999991867,1);
COMMIT;
PRAGMA user_version = 1;
