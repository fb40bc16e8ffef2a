//! TLS over a connector of the user's own, and the files behind it.

use std::sync::Arc;

use kafka_txn::ErrorKind::{Authentication, Config};
use kafka_txn::{Client, Error, Pem, ProducerConfig, Properties, Tls};
use pkcs8::pkcs5::pbes2::{Kdf, Parameters};
use pkcs8::{EncryptedPrivateKeyInfoRef, der::Encode, der::asn1::OctetStringRef};
use protocol_tests::kafka::certificates::{Authority, Identity, pem};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use crate::gate::{Gate, HOST, roots};
use crate::support::{Scratch, fails, round_trip};

fn gate(demands_certificate: bool) -> (Gate, Authority) {
    let (gate, authority) = (Gate::new(), Authority::new("ours"));
    gate.present(&authority.issue(HOST), demands_certificate.then_some(&authority.root));
    (gate, authority)
}

async fn connect(gate: &Gate, file: &str) -> Result<Client, Error> {
    let properties = Properties::from_text(&format!("security.protocol=ssl\n{file}"))?;
    properties.apply_to_client(gate.builder()).connect().await
}

/// The key claims to be derived with `iterations`, which is true only for 2,048.
fn encrypted(key: &str, password: &str, iterations: u32) -> String {
    let mut parameters = Parameters::generate_pbkdf2_sha256_aes256cbc(2048, &[1; 8], [2; 16]).unwrap();
    let data =
        parameters.encrypt(password, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap().secret_der());
    if let Kdf::Pbkdf2(kdf) = &mut parameters.kdf {
        kdf.iteration_count = iterations;
    }
    let data = data.unwrap();
    let encrypted_data = OctetStringRef::new(&data).unwrap();
    let info = EncryptedPrivateKeyInfoRef { encryption_algorithm: parameters.into(), encrypted_data };
    pem("ENCRYPTED PRIVATE KEY", &info.to_der().unwrap())
}

#[tokio::test(start_paused = true)]
async fn certificates_and_keys_are_taken_in_every_form() {
    let ((gate, authority), scratch) = (gate(true), Scratch::new());
    let me = authority.issue("me");
    let bundle = format!("\u{feff}# Ours comes second.\n{}{}", Authority::new("other").root, authority.root);
    let ca = scratch.write("ca.pem", bundle.replace('\n', "\r\n"));
    let (chain, key) = (scratch.write("me.pem", &me.chain), scratch.write("me.key", &me.key));
    let locked = scratch.write("both.pem", encrypted(&me.key, "hunter2", 2048) + &me.chain);
    let inline =
        |line_end| [&authority.root, &me.chain, &me.key].map(|pem| pem.trim().replace('\n', line_end));
    let ([java_ca, java_chain, java_key], [c_ca, c_chain, c_key]) = (inline(" \\\n  "), inline("\\n"));
    for file in [
        format!("ssl.ca.location={ca}\nssl.certificate.location={chain}\nssl.key.location={key}"),
        format!("ssl.truststore.location={ca}\nssl.keystore.location={locked}\nssl.key.password=hunter2"),
        format!(
            "ssl.ca.location={}\nssl.certificate.location={chain}\nssl.key.pem={c_key}",
            scratch.0.display()
        ),
        format!(
            "ssl.ca.pem={c_ca}\nssl.certificate.pem={c_chain}\nssl.key.pem={c_key}\nssl.enabled.protocols=TLSv1.2"
        ),
        format!(
            "ssl.truststore.certificates={java_ca}\nssl.keystore.certificate.chain={java_chain}\n\
             ssl.keystore.key={java_key}\nssl.keystore.type=PEM\nssl.truststore.type=PEM"
        ),
    ] {
        round_trip(&connect(&gate, &file).await.expect(&file)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_file_is_named_with_its_cure_before_any_connection() {
    let ((gate, authority), scratch) = (gate(true), Scratch::new());
    let me = authority.issue("me");
    let (ca, chain) = (scratch.write("ca.pem", &authority.root), scratch.write("me.pem", &me.chain));
    let locked = encrypted(&me.key, "hunter2", 2048);
    let legacy = me.key.replacen('\n', "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n", 1);
    let cases: [(&[u8], &str, &str); 11] = [
        (b"", "", "it is not PEM"),
        (me.chain.as_bytes(), "", "no private key"),
        (&me.key.as_bytes()[..100], "", "cut off"),
        (&pem("PRIVATE KEY", b"hunter2").into_bytes(), "", "the key is damaged"),
        (&authority.issue("other").key.into_bytes(), "", "does not belong to the first certificate"),
        (locked.as_bytes(), "", "`ssl.key.password` is not set"),
        (locked.as_bytes(), "hunter22", "`ssl.key.password` does not decrypt"),
        (&encrypted(&me.key, "hunter2", 99_000_000).into_bytes(), "hunter2", "openssl pkcs8"),
        (legacy.as_bytes(), "hunter2", "openssl pkcs8"),
        (b"\xfe\xed\xfe\xed\0\0\0\x02", "", "keytool -importkeystore"),
        (b"\x30\x82\x0a\x00\x02\x01\x03\x30", "", "openssl pkcs12"),
    ];
    for (contents, password, cure) in cases {
        let key = scratch.write("key", contents);
        let file = format!(
            "ssl.ca.location={ca}\nssl.certificate.location={chain}\nssl.key.location={key}\n\
             ssl.key.password={password}"
        );
        let error = fails(connect(&gate, &file).await, Config, &[&key, "`ssl.key.location`", cure]);
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
    let missing = scratch.0.join("client.truststore.jks");
    let file = format!("ssl.truststore.location={}", missing.display());
    fails(
        connect(&gate, &file).await,
        Config,
        &["`ssl.truststore.location`", "No such file", "keytool -list"],
    );
    let misplaced = format!("ssl.ca.location={ca}\nssl.keystore.location={}", me.key.replace('\n', " "));
    let error = fails(connect(&gate, &misplaced).await, Config, &["PEM text as a path"]);
    assert!(!error.to_string().contains(me.key.lines().nth(1).unwrap()));
    fails(
        connect(&gate, &format!("ssl.certificate.location={chain}")).await,
        Config,
        &["`ssl.key.location`"],
    );
    assert_eq!(gate.state().connections, 0);
}

#[tokio::test(start_paused = true)]
async fn leaving_out_the_name_check_leaves_the_others_in() {
    let (gate, authority) = gate(false);
    let tls = Tls::new().ca(Pem::text(&authority.root));
    let connect = async |names| gate.builder().tls(tls.clone().verify_host_names(names)).connect().await;
    gate.present(&authority.issue("other.invalid"), None);
    fails(connect(true).await, Authentication, &["another host name", "other.invalid", HOST]);
    connect(false).await.unwrap();
    gate.present(&authority.issue_expired("other.invalid"), None);
    fails(connect(false).await, Authentication, &["expired"]);
    for name in ["ours", "theirs"] {
        gate.present(&Authority::new(name).issue("other.invalid"), None);
        fails(connect(false).await, Authentication, &["not from a trusted CA", "`ssl.ca.location`"]);
    }
}

#[tokio::test(start_paused = true)]
async fn new_connections_present_a_renewed_certificate_once_it_is_whole() {
    let ((gate, authority), scratch) = (gate(true), Scratch::new());
    let old = authority.issue("me");
    let (chain, key) = (scratch.write("me.pem", old.chain), scratch.write("me.key", old.key));
    let tls = Tls::new().ca(Pem::text(&authority.root)).identity(Pem::file(chain), Pem::file(key));
    let client = gate.builder().tls(tls).connect().await.unwrap();

    let successor = Authority::new("a successor with a much longer name");
    let new = successor.issue("me");
    scratch.write("me.pem", new.chain);
    round_trip(&client).await;
    gate.present(&authority.issue(HOST), Some(&successor.root));
    fails(client.producer(ProducerConfig::new()).await, Authentication, &["client certificate"]);
    scratch.write("me.key", new.key);
    round_trip(&client).await;
}

#[tokio::test(start_paused = true)]
async fn a_rustls_configuration_is_used_as_it_is() {
    let (gate, authority) = gate(false);
    let builder = rustls::ClientConfig::builder_with_provider(Arc::new(rustls_graviola::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let config = builder.with_root_certificates(roots(&authority.root)).with_no_client_auth();
    round_trip(&gate.builder().rustls_0_23(config).connect().await.unwrap()).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "needs openssl 3"]
async fn rsa_certificates_from_openssl_work() {
    let (gate, scratch) = (Gate::new(), Scratch::new());
    scratch.run(&format!(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.pem
         openssl req -newkey rsa:3072 -passout pass:secret -subj /CN=me -keyout locked.key -out me.csr
         openssl rsa -traditional -in locked.key -passin pass:secret -out pkcs1.key
         echo subjectAltName=DNS:{HOST} > names
         openssl x509 -req -in me.csr -CA ca.pem -CAkey ca.key -extfile names -out me.pem
         openssl x509 -req -in me.csr -CA ca.pem -CAkey ca.key -out bare.pem"
    ));
    let identity = |chain, key| Identity { chain: scratch.read(chain), key: scratch.read(key) };
    let connect = async |chain, key| {
        let [ca, chain, key] = ["ca.pem", chain, key].map(|name| Pem::text(scratch.read(name)));
        gate.builder().tls(Tls::new().ca(ca).identity(chain, key).key_password("secret")).connect().await
    };
    gate.present(&identity("me.pem", "pkcs1.key"), Some(&scratch.read("ca.pem")));
    for key in ["locked.key", "pkcs1.key"] {
        round_trip(&connect("me.pem", key).await.unwrap()).await;
    }
    // Before OpenSSL 3.2 this one is of version 1, which a Java broker accepts and the gate would not.
    gate.present(&identity("me.pem", "pkcs1.key"), None);
    connect("bare.pem", "pkcs1.key").await.unwrap();
    gate.present(&identity("ca.pem", "ca.key"), None);
    fails(connect("me.pem", "pkcs1.key").await, Authentication, &["not itself a CA's"]);
}
