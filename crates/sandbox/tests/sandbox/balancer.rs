use plimsoll_sandbox::{Balancer, Port};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[tokio::test]
async fn balancer_rotates_backends_skips_closed_ports_and_keeps_open_connections() {
    let backends = [
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    ];
    let closed_port = Port::reserve().unwrap();
    let balancer = Balancer::bind("127.0.0.1:0".parse().unwrap()).await.unwrap();
    balancer
        .set_backends([
            backends[0].local_addr().unwrap(),
            closed_port.address(),
            backends[1].local_addr().unwrap(),
        ])
        .unwrap();

    let mut pairs = Vec::new();
    for backend in &backends {
        let client = TcpStream::connect(balancer.address()).await.unwrap();
        pairs.push((
            client,
            tokio::time::timeout(crate::TEST_TIMEOUT, backend.accept()).await.unwrap().unwrap().0,
        ));
    }
    balancer.set_backends([]).unwrap();
    for (client, server) in &mut pairs {
        client.write_u8(7).await.unwrap();
        assert_eq!(server.read_u8().await.unwrap(), 7);
    }
    let mut unserved = TcpStream::connect(balancer.address()).await.unwrap();
    assert_eq!(unserved.read(&mut [0]).await.unwrap(), 0);
}
