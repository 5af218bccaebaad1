<?xml version="1.0"?>
<!-- Sarcos Master kinematics after Schaal's SL, with assumed dynamics: seven arm joints and one finger.
     Masses, radii, efforts, speeds and the stand are assumed. Each link is a uniform cylinder
     reaching to the next joint, or a sphere where that is under 5 cm away. -->
<robot name="sarcos">
  <material name="shell"><color rgba="0.82 0.84 0.87 1"/></material>
  <material name="accent"><color rgba="0.85 0.42 0.1 1"/></material>
  <material name="dark"><color rgba="0.2 0.21 0.24 1"/></material>
  <link name="base">
    <inertial>
      <origin xyz="0 0 -0.25"/>
      <mass value="20"/>
      <inertia ixx="0.5" iyy="0.5" izz="0.05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.25" rpy="0 0 0"/>
      <geometry><cylinder radius="0.05" length="0.5"/></geometry>
      <material name="dark"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.25" rpy="0 0 0"/>
      <geometry><cylinder radius="0.05" length="0.5"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0 -0.5" rpy="0 0 0"/>
      <geometry><cylinder radius="0.2" length="0.03"/></geometry>
      <material name="dark"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.5" rpy="0 0 0"/>
      <geometry><cylinder radius="0.2" length="0.03"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.065"/></geometry>
      <material name="accent"/>
    </visual>
    <collision>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.065"/></geometry>
    </collision>
    <visual>
      <origin xyz="0.1202 0 0.1202" rpy="0 0.78539816 0"/>
      <geometry><cylinder radius="0.04" length="0.34"/></geometry>
      <material name="dark"/>
    </visual>
    <collision>
      <origin xyz="0.1202 0 0.1202" rpy="0 0.78539816 0"/>
      <geometry><cylinder radius="0.04" length="0.34"/></geometry>
    </collision>
  </link>

  <joint name="R_SFE" type="revolute">
    <parent link="base"/>
    <child link="shoulder_yoke"/>
    <origin xyz="0.282843 0 0.282843" rpy="0 0 0"/>
    <axis xyz="0.70710678 0 0.70710678"/>
    <limit lower="-0.44728" upper="1.370363" effort="100" velocity="2.0"/>
  </joint>
  <link name="shoulder_yoke">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="2"/>
      <inertia ixx="0.00288" iyy="0.00288" izz="0.00288" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.06"/></geometry>
      <material name="accent"/>
    </visual>
    <collision>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.06"/></geometry>
    </collision>
  </link>

  <joint name="R_SAA" type="revolute">
    <parent link="shoulder_yoke"/>
    <child link="shoulder"/>
    <origin xyz="0 0 0" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.288088" upper="0.18451" effort="100" velocity="2.0"/>
  </joint>
  <link name="shoulder">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="2"/>
      <inertia ixx="0.00288" iyy="0.00288" izz="0.00288" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.06"/></geometry>
      <material name="accent"/>
    </visual>
    <collision>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.06"/></geometry>
    </collision>
  </link>

  <joint name="R_HR" type="revolute">
    <parent link="shoulder"/>
    <child link="upper_arm"/>
    <origin xyz="0.0381 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 -1"/>
    <limit lower="-1.570548" upper="1.384645" effort="50" velocity="2.0"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 -0.1435"/>
      <mass value="3"/>
      <inertia ixx="0.022111" iyy="0.022111" izz="0.0030375" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.1435" rpy="0 0 0"/>
      <geometry><cylinder radius="0.045" length="0.287"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.1435" rpy="0 0 0"/>
      <geometry><cylinder radius="0.045" length="0.287"/></geometry>
    </collision>
  </link>

  <joint name="R_EB" type="revolute">
    <parent link="upper_arm"/>
    <child link="elbow"/>
    <origin xyz="0 0 -0.287" rpy="0 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="0.586132" upper="2.208897" effort="50" velocity="2.0"/>
  </joint>
  <link name="elbow">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="1"/>
      <inertia ixx="0.00081" iyy="0.00081" izz="0.00081" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.045"/></geometry>
      <material name="accent"/>
    </visual>
    <collision>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.045"/></geometry>
    </collision>
  </link>

  <joint name="R_WR" type="revolute">
    <parent link="elbow"/>
    <child link="forearm"/>
    <origin xyz="-0.0025 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 -1"/>
    <limit lower="-1.462808" upper="1.539668" effort="20" velocity="2.0"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 -0.13905"/>
      <mass value="2"/>
      <inertia ixx="0.013689935" iyy="0.013689935" izz="0.0016" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.13905" rpy="0 0 0"/>
      <geometry><cylinder radius="0.04" length="0.2781"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.13905" rpy="0 0 0"/>
      <geometry><cylinder radius="0.04" length="0.2781"/></geometry>
    </collision>
  </link>

  <joint name="R_WFE" type="revolute">
    <parent link="forearm"/>
    <child link="wrist"/>
    <origin xyz="0 0 -0.2781" rpy="0 0 0"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-0.766664" upper="0.876223" effort="20" velocity="2.0"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.8"/>
      <inertia ixx="0.000392" iyy="0.000392" izz="0.000392" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.035"/></geometry>
      <material name="accent"/>
    </visual>
    <collision>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><sphere radius="0.035"/></geometry>
    </collision>
  </link>

  <joint name="R_WAA" type="revolute">
    <parent link="wrist"/>
    <child link="hand"/>
    <origin xyz="0 -0.0081 0" rpy="0 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.6487" upper="0.762463" effort="20" velocity="2.0"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0.01 0.015 -0.05"/>
      <mass value="0.8"/>
      <inertia ixx="0.000913038" iyy="0.00088767" izz="0.000425959" ixy="-3.0442e-05" ixz="0.000101475" iyz="0.000152212"/>
    </inertial>
    <visual>
      <origin xyz="0.01 0.015 -0.05" rpy="0.29145679 -0.18927223 -0.02786069"/>
      <geometry><cylinder radius="0.03" length="0.1063"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0.01 0.015 -0.05" rpy="0.29145679 -0.18927223 -0.02786069"/>
      <geometry><cylinder radius="0.03" length="0.1063"/></geometry>
    </collision>
  </link>

  <joint name="R_FAA" type="revolute">
    <parent link="hand"/>
    <child link="finger"/>
    <origin xyz="0.02 0.03 -0.1" rpy="0 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.281531" upper="0.09089" effort="5" velocity="2.0"/>
  </joint>
  <link name="finger">
    <inertial>
      <origin xyz="0 0 -0.025"/>
      <mass value="0.1"/>
      <inertia ixx="2.3333e-05" iyy="2.3333e-05" izz="5e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.025" rpy="0 0 0"/>
      <geometry><cylinder radius="0.01" length="0.05"/></geometry>
      <material name="dark"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.025" rpy="0 0 0"/>
      <geometry><cylinder radius="0.01" length="0.05"/></geometry>
    </collision>
  </link>

  <joint name="tool_joint" type="fixed">
    <parent link="finger"/>
    <child link="tool"/>
    <origin xyz="0 0 -0.05" rpy="0 0 0"/>
  </joint>
  <link name="tool"/>
</robot>
